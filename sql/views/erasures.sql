-- One row per scored item and layer of an erase run, in nats: by how much the model prefers a verb's right
-- form or, with --label, its loss on a word. `control` is under the eraser of shuffled labels.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::integer as layer,
    null::bigint as sentence_id,
    null::integer as word_id,
    null::bigint as example_id,
    null::varchar as label,
    null::double as untouched,
    null::double as erased,
    null::double as control
where false
union all by name
select * from stored.erasures
