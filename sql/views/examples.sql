-- One row per labelled sentence, word (`word_id`) or span (to `end_word_id`).
-- `target_start` and `target_end` are a target's characters, where it is not just its words.
select
    null::varchar as corpus,
    null::varchar as task,
    null::bigint as example_id,
    null::bigint as sentence_id,
    null::integer as word_id,
    null::integer as end_word_id,
    null::varchar as label,
    null::varchar as split,
    null::varchar as "group",
    null::integer as attractors,
    null::integer as intervening,
    null::integer as distance,
    null::varchar as right_form,
    null::varchar as wrong_form,
    null::integer as target_start,
    null::integer as target_end,
    null::integer as second_word_id,
    null::integer as second_end_word_id,
    null::integer as second_target_start,
    null::integer as second_target_end
where false
union all by name
select * from stored.examples
