-- One row per feature set and corpus. `rows` counts the vectors of its fullest layer.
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
    null::bigint as "rows",
    null::integer[] as layers,
    null::bigint as shards,
    null::bigint as damaged_shards,
    null::bigint as bytes,
    null::varchar as feed,
    null::varchar as template,
    null::boolean as chat,
    null::varchar as system,
    null::boolean as bos,
    null::varchar as long,
    null::boolean as drop_outliers,
    null::varchar as edit
where false
union all by name
select * from stored.feature_sets
