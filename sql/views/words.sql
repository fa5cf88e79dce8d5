-- One row per word. `word_id` and `head` count from 1; head 0 is the root.
-- `char_start` and `char_end` are its characters in the text: from 0, the end excluded.
select
    null::varchar as corpus,
    null::bigint as sentence_id,
    null::integer as word_id,
    null::varchar as form,
    null::varchar as lemma,
    null::varchar as upos,
    null::varchar as xpos,
    null::varchar as feats,
    null::integer as head,
    null::varchar as deprel,
    null::varchar as chunk,
    null::varchar as misc,
    null::integer as char_start,
    null::integer as char_end
where false
union all by name
select * from stored.words
