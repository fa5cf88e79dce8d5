-- One row per item, layer and position (or role) of a patch run, in nats. `gap` is how far the contrast moves the
-- answers' log-odds, and `recovered` how far the patch does: recovery is sum(recovered) / sum(gap).
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::integer as layer,
    null::integer as position,
    null::varchar as role,
    null::bigint as line,
    null::varchar as text,
    null::varchar as contrast,
    null::double as recovered,
    null::double as gap
where false
union all by name
select * from stored.patches
