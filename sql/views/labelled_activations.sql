-- The rows of `activations` with their text, word and label: one for each task that labels the
-- vector's sentence, word or span, or one without a label.
with places as (
    select corpus, sentence_id, coalesce(word_id, 0) as place, task, label, split
    from examples where end_word_id is null
    union all
    select corpus, sentence_id, -example_id, task, label, split from examples
)
select
    activations.*, sentences.text, words.form, words.lemma, words.upos, words.deprel,
    places.task, places.label, coalesce(places.split, sentences.split) as split
from activations
join sentences using (corpus, sentence_id)
left join words using (corpus, sentence_id, word_id)
left join places on places.corpus = activations.corpus
    and places.sentence_id = activations.sentence_id
    and places.place = coalesce(
        -activations.example_id, if(unit in ('word', 'subword'), activations.word_id, 0)
    )
