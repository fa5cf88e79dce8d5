-- One row per vector and principal component of a pca run.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::varchar as site,
    null::varchar as unit,
    null::integer as layer,
    null::bigint as sentence_id,
    null::integer as word_id,
    null::bigint as example_id,
    null::bigint as pc,
    null::double as score,
    null::double as squared_norm  -- of the centred vector: the sum of all its squared scores
where false
union all by name
select * from stored.component_scores
