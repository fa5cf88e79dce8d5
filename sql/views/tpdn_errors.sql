-- One row per test sentence, layer and role scheme of a tpdn run. Errors are means over dimensions
-- and seeds; `baseline_error` is that of predicting the training mean.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::varchar as fit,
    null::integer as layer,
    null::varchar as scheme,
    null::bigint as sentence_id,
    null::double as squared_error,
    null::double as baseline_error
where false
union all by name
select * from stored.tpdn_errors
