-- One row per vector. `layer` is null at the sites pooler, input and logits.
select
    null::varchar as feature_set,
    null::varchar as model,
    null::varchar as revision,
    null::varchar as variant,
    null::bigint as untrained_seed,
    null::varchar as corpus,
    null::varchar as site,
    null::varchar as unit,
    null::varchar as pooling,
    null::varchar as "precision",
    null::varchar as storage,
    null::integer as dim,
    null::integer as layer,
    null::bigint as sentence_id,
    null::bigint as example_id,
    null::integer as word_id,
    null::varchar as part,
    null::integer as head,
    null::integer as position,
    null::integer as token_id,
    null::float[] as vector
where false
union all by name
select * from stored.activations
