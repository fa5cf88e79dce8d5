-- One row per wrong prediction, with its sentence and word. Both are null for a minimal pair
-- that is none of the corpus's sentences: its `label` is the good sentence.
select predictions.*, sentences.text, words.form
from predictions
left join sentences using (corpus, sentence_id)
left join words using (corpus, sentence_id, word_id)
where label <> predicted
