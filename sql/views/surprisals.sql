-- One row per word, in nats. `layer` is null for the model's own; --lens adds a row per layer.
-- `plain_surprisal` is the sum over the word's `tokens`, without the correction for boundaries.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::integer as layer,
    null::bigint as sentence_id,
    null::integer as word_id,
    null::varchar as form,
    null::double as surprisal,
    null::double as plain_surprisal,
    null::integer as tokens
where false
union all by name
select * from stored.surprisals
