-- The words whose vectors are nearest to a word in its context (its first occurrence), or the
-- sentences nearest to a sentence.
-- Needs:  vectors of words or sentences, from probe features build --unit word (or cls, mean, last, end)
-- Set:    word, or text (a part of the sentence), or sentence_id (default: the first stored),
--         unit (default: word if it is stored and no text is set), layer (default: the deepest),
--         corpus, model, count (default 10)
with candidates as not materialized (
    select feature_set, model, corpus, unit, layer, sentence_id, word_id, form, text, vector
    from activations
    join sentences using (corpus, sentence_id)
    left join words using (corpus, sentence_id, word_id)
    where site = 'hidden' and unit in ('word', 'cls', 'mean', 'last', 'end') and untrained_seed is null
        and corpus = coalesce(getvariable('corpus'), corpus)
        and model = coalesce(getvariable('model'), model)
        and unit = coalesce(getvariable('unit'), unit)
        and layer = coalesce(getvariable('layer')::integer, layer)
),
target as (
    select feature_set, model, corpus, layer, sentence_id, word_id, form, text, vector
    from candidates
    where (getvariable('word') is null or lower(form) = lower(getvariable('word')))
        and contains(lower(text), lower(coalesce(getvariable('text'), '')))
        and sentence_id = coalesce(getvariable('sentence_id')::bigint, sentence_id)
    order by (unit = 'word') = (getvariable('text') is null) desc,
        contains(model, ' (edited: '), layer desc, corpus, feature_set, sentence_id, word_id
    limit 1
)
select
    model, corpus, layer, target.form as word, other.form as neighbour,
    list_cosine_similarity(other.vector, target.vector) as similarity,
    other.sentence_id, other.word_id, other.text, unit, target.text as target_text
from candidates as other
join target using (feature_set, model, corpus, layer)
where other.sentence_id <> target.sentence_id or other.word_id <> target.word_id
order by similarity desc
limit coalesce(getvariable('count')::integer, 10)
