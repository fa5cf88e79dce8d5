-- One row per span, layer and k-means seed of a spans run.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::bigint as example_id,
    null::bigint as sentence_id,
    null::varchar as label,
    null::integer as layer,
    null::bigint as seed,
    null::integer as cluster
where false
union all by name
select * from stored.clusters
