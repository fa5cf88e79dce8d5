-- One row per scored token and layer, in nats; the last layer is the model's own prediction.
-- `boundary` is what the correction for word boundaries adds to `log_probability`.
select
    null::varchar as feature_set,
    null::varchar as model,
    null::varchar as variant,
    null::varchar as corpus,
    null::integer as layer,
    null::bigint as sentence_id,
    null::integer as word_id,
    null::integer as position,
    null::integer as token_id,
    null::float as log_probability,
    null::float as boundary,
    null::integer as top_token_id,
    null::float as top_log_probability
where false
union all by name
select * from stored.token_scores
