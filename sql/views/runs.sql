-- One row per run of a probe. `time` is its start, in UTC.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::json as options,
    null::timestamp as time,
    null::double as seconds,
    null::varchar as revision,
    null::varchar as corpus_hash,
    null::varchar[] as feature_sets,
    null::varchar[] as notices,
    null::varchar as parent
where false
union all by name
select * from stored.runs
