"""The need for everything in a corpus that a unit applies to."""

import polars as pl

from features.errors import UserError
from features.extraction.requests import Pooling, Site, Unit, Variant
from features.extraction.sites import SITES, kind_of, units_of
from features.store.pairs import both_sides, select_pairs
from features.study import Study
from features.vectors.needs import Need


def whole_corpus_need(
    study: Study,
    site: Site,
    unit: Unit | None,
    *,
    task: str | None = None,
    pooling: Pooling | None = None,
    variant: Variant = "standard",
    untrained: bool = False,
) -> Need:
    """Up to the study's limit."""
    corpus = study.corpus
    if unit is None:
        unit = _usual_unit(study, site)
    places = kind_of(site, unit).places

    if places == "pairs":
        rows = both_sides(select_pairs(corpus, study.limit, study.settings.feed))
    elif task is not None:
        rows = corpus.select_examples(task, study.limit)
    elif places in ("spans", "targets", "target words", "contexts"):
        spans = pl.col("end_word_id").is_not_null() & (places != "target words")
        fitting = corpus.examples.drop_nulls("word_id").filter(
            spans if places == "spans" else ~spans
        )
        tasks = fitting["task"].unique(maintain_order=True)
        rows = pl.concat([corpus.select_examples(each, study.limit) for each in tasks] or [fitting])
    else:
        rows = corpus.select_sentences(study.limit)
        if places == "words":
            rows = corpus.words_of(rows).join(
                rows["sentence_id", "split"], on="sentence_id", maintain_order="left"
            )
    if places == "contexts":
        words = corpus.words_of(rows)["sentence_id", "word_id", "form"]
        rows = rows.drop("word_id").join(words, on="sentence_id", maintain_order="left_right")
    if task is not None and unit == "word" and rows["word_id"].null_count():
        raise UserError(f"The task {task} labels whole sentences. Use the unit cls, mean or last.")
    model = study.model.untrained(study.seed) if untrained else study.model
    return study.need(rows, unit, site, pooling=pooling, variant=variant, model=model)


def _usual_unit(study: Study, site: Site) -> Unit:
    """Where a site is read if the user does not say."""
    units = units_of(site)
    if len(units) == 1 or site == "scores":
        return units[0]
    return study.target_unit() if SITES[site].scores_forms else study.sentence_unit()
