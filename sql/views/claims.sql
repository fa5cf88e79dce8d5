-- One row per claim of a paper that a reproduction decided.
select
    null::varchar as run_id,
    null::varchar as probe,
    null::varchar as model,
    null::varchar as corpus,
    null::varchar as claim,
    null::varchar as verdict,
    null::varchar as evidence,
    null::varchar as rule,
    null::boolean as comparable,
    null::varchar as basis,
    null::varchar as paper
where false
union all by name
select * from stored.claims
