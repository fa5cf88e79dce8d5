-- One row per metric, layer and slice. A slice is null on the row that covers everything.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::varchar as metric,
    null::integer as layer,
    null::double as value,
    null::double as low,
    null::double as high,
    null::bigint as n,
    null::bigint as attractors,
    null::varchar as task,
    null::varchar as scheme,
    null::varchar as site,
    null::bigint as pc,
    null::bigint as head,
    null::varchar as relation,
    null::varchar as direction,
    null::bigint as other_layer,
    null::varchar as test_corpus,
    null::varchar as phenomenon,
    null::bigint as position
where false
union all by name
select * from stored.results
