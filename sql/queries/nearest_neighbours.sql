-- The words whose vectors are nearest to a word in its context (its first occurrence).
-- Needs:  probe features build --unit word
-- Set:    word (default: the first stored), layer (default: the deepest), sentence_id,
--         corpus, model, count (default 10)
with stored_words as not materialized (
    select feature_set, model, corpus, layer, sentence_id, word_id, form, vector
    from activations
    join words using (corpus, sentence_id, word_id)
    where site = 'hidden' and unit = 'word' and untrained_seed is null
        and corpus = coalesce(getvariable('corpus'), corpus)
        and model = coalesce(getvariable('model'), model)
        and layer = coalesce(getvariable('layer')::integer, layer)
),
target as (
    select feature_set, corpus, layer, sentence_id, word_id, form, vector
    from stored_words
    where lower(form) = lower(coalesce(getvariable('word'), form))
        and sentence_id = coalesce(getvariable('sentence_id')::bigint, sentence_id)
    order by layer desc, corpus, feature_set, sentence_id, word_id
    limit 1
)
select
    model, corpus, layer, target.form as word, other.form as neighbour,
    list_cosine_similarity(other.vector, target.vector) as similarity,
    other.sentence_id, other.word_id, text
from stored_words as other
join sentences using (corpus, sentence_id)
join target using (feature_set, corpus, layer)
where (other.sentence_id, other.word_id) <> (target.sentence_id, target.word_id)
order by similarity desc
limit coalesce(getvariable('count')::integer, 10)
