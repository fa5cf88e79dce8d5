-- One row per cell of a user's table: `name` is its column, and `value` what it holds, as text.
select
    null::varchar as corpus,
    null::bigint as sentence_id,
    null::varchar as name,
    null::varchar as value
where false
union all by name
select * from stored.cells
