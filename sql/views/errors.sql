-- One row per wrong prediction, with its sentence and word.
select predictions.*, sentences.text, words.form
from predictions
join sentences using (corpus, sentence_id)
left join words using (corpus, sentence_id, word_id)
where label <> predicted
