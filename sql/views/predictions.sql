-- One row per tested example and layer; with several seeds of the MLP, one per seed.
-- `at_best_layer` marks the rows that the run's best score counts.
-- `score` speaks for the second of two labels, in their order as text, or else for the predicted one.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::integer as layer,
    null::bigint as example_id,
    null::varchar as label,
    null::varchar as predicted,
    null::varchar as task,
    null::bigint as sentence_id,
    null::integer as word_id,
    null::varchar as "group",
    null::integer as attractors,
    null::bigint as seed,
    null::boolean as at_best_layer,
    null::double as score,
    null::varchar as test_corpus,
    null::integer as fold,
    null::integer as second_word_id
where false
union all by name
select * from stored.predictions
