"""The sentences and words of a treebank that induced trees are scored on."""

import polars as pl

from features import UserError
from features.messages import counted
from features.study import Study

PUNCTUATION = pl.col("upos").eq_missing("PUNCT") | pl.col("deprel").eq_missing("punct")


def parsed_sentences(study: Study, otherwise: str = "") -> pl.DataFrame:
    """Those with a dependency tree. `otherwise` names one more way out, if there are none."""
    corpus, sentences = study.corpus, study.corpus.select_sentences()
    whole = (pl.col("head").null_count() == 0) & ((pl.col("head") == 0).sum() == 1)
    trees = corpus.words.group_by("sentence_id").agg(whole=whole).filter("whole")
    parsed = sentences.join(trees, on="sentence_id", how="semi", maintain_order="left")
    if parsed.is_empty():
        raise UserError(
            f"The corpus {corpus.name} has no dependency trees. "
            f"Give --corpus a CoNLL-U treebank{otherwise}."
        )
    if unparsed := sentences.height - parsed.height:
        study.tell(f"{counted(unparsed, 'sentence')} left out: no dependency tree.")
    return parsed
