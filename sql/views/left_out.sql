-- One row per malformed row of a file, or case that a task could not use.
select
    null::varchar as corpus,
    null::varchar as task,
    null::boolean as malformed,
    null::varchar as reason,
    null::varchar as source,
    null::bigint as line,
    null::varchar as text
where false
union all by name
select * from stored.left_out
