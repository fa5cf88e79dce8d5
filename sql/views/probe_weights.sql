-- One row per label and layer of a linear probe, in the model's own coordinates. The label with the
-- greatest `list_dot_product(vector, weights) + bias` is predicted. A regression has one row, without a label.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::varchar as task,
    null::varchar as feature_set,
    null::varchar as site,
    null::varchar as unit,
    null::integer as layer,
    null::varchar as label,
    null::float[] as weights,
    null::double as bias
where false
union all by name
select * from stored.probe_weights
