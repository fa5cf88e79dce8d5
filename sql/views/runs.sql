-- One row per run of a probe. `time` is its start, in UTC.
select * replace (
    options::json as options,
    "time"::timestamp as "time",
    feature_sets::json::varchar[] as feature_sets,
    notices::json::varchar[] as notices
)
from (
    select
        null::varchar as run_id,
        null::varchar as probe,
        null::varchar as model,
        null::varchar as corpus,
        null::varchar as options,
        null::varchar as time,
        null::double as seconds,
        null::varchar as revision,
        null::varchar as corpus_hash,
        null::varchar as feature_sets,
        null::varchar as notices,
        null::varchar as parent,
        null::varchar as name,
        null::varchar as finding
    where false
    union all by name
    select * from stored.runs
)
