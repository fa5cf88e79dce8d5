-- One row per word of a tree that `attention --sentence` induced. `head` is the attention head;
-- `parent` is the word_id of the word's parent, or 0 for the root.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::integer as layer,
    null::bigint as head,
    null::integer as word_id,
    null::varchar as form,
    null::integer as parent,
    null::double as attention
where false
union all by name
select * from stored.arcs
