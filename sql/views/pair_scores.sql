-- One row per minimal pair, in nats. `layer` is null for the model's own scores; --lens adds a
-- row per layer. `sentence_id` is null where the good sentence is none of the corpus's sentences.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::integer as layer,
    null::bigint as pair_id,
    null::varchar as task,
    null::varchar as phenomenon,
    null::bigint as sentence_id,
    null::varchar as good,
    null::varchar as bad,
    null::double as good_score,
    null::double as bad_score
where false
union all by name
select * from stored.pair_scores
