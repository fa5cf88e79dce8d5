-- One row per sentence. `origin_id` marks a perturbed copy of another.
select
    null::varchar as corpus,
    null::bigint as sentence_id,
    null::varchar as split,
    null::varchar as text,
    null::integer as length,
    null::varchar as tree,
    null::varchar as document,
    null::varchar as genre,
    null::integer as pair_start,
    null::bigint as origin_id,
    null::bigint as sort_key,
    null::varchar as source,
    null::bigint as line,
    null::integer as pair_char_start
where false
union all by name
select * from stored.sentences
