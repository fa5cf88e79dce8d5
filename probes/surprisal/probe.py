"""Surprisal: how unexpected is each word to the model?

In nats, with the correction for word boundaries of Pimentel and Meister (2024) and Oh and
Schuler (2024). For a masked model, a word's share of the negative pseudo-log-likelihood.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from features import Corpus, UserError, Vectors
from features.corpora.formats import UNTOKENISED
from features.corpora.readers.cells import listed
from features.corpora.unspaced import lacks_spaces
from features.messages import counted
from features.store.made_corpora import corpus_of_characters
from features.vectors.scores import score_rows, word_surprisals
from features.vectors.tokens import vocabulary
from probes import Need, Result, Study, option
from probes.shared.contract import TABLES
from probes.shared.folds import groups_of
from probes.shared.leakage.splitting import with_groups
from probes.shared.metrics import mean
from probes.shared.scoring import ScoringProbe
from probes.shared.statistics.intervals import mean_interval
from probes.surprisal.page import surprisal_page
from probes.surprisal.report import add_corpus_report, add_finding, add_text_report
from probes.surprisal.user_rows import with_surprisals

METRICS = {
    "surprisal": mean("surprisal", "nats", (0, None)),
    "lens_surprisal": mean("surprisal through the lens", "nats", (0, None)),
    "perplexity": mean("perplexity", range=(1, None)),
    "lens_perplexity": mean("perplexity through the lens", range=(1, None)),
}
_SHOWN = ["layer", "sentence_id", "word_id", "form", "surprisal", "plain_surprisal", "tokens"]


@dataclass(frozen=True, kw_only=True)
class Surprisal(ScoringProbe):
    """Measure each word's surprisal, and a causal model's perplexity.

    Example: probe run surprisal --model openai-community/gpt2 --sentence "The old man the boats."
    """

    sentence: str | None = option(None, "Score and draw this one text, in place of a corpus.")
    output: str | None = option(
        None, "Write the table's own rows, each with its surprisal, to .csv, .json or .parquet."
    )

    shared_options = (*TABLES, "grouping")

    def output_file(self) -> Path | None:
        return Path(self.output).expanduser() if self.output else None

    def needs(self, study: Study) -> dict[str, Need]:
        if self.sentence is None:
            given, limit = study.corpus, self.limit_of(study)
        else:
            given, limit = study.corpus_of(self.sentence), None
        corpus = given
        if _lacks_spaces(corpus):
            study.tell("The text has no spaces between its words, so each character counts as one.")
            corpus = corpus_of_characters(study.store, corpus)
        elif not (corpus.context or study.settings.as_feed().is_prompt):
            _refuse_single_words(corpus)
        rows = corpus.select_sentences(limit).with_columns(group=pl.lit(None, pl.String))
        rows = with_groups(study, given, rows)["sentence_id", "sort_key", "group"]
        return {"tokens": self.scores(study, rows, "subword", corpus)}

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        result, scores = Result(METRICS), features["tokens"]
        if not scores.rows["word_id"].count():
            raise UserError(f"No word could be scored. {' '.join(study.warnings)}")
        own, *by_layer = (
            _add_layer(result, scores, layer) for layer in (None, *self.lens_layers(study))
        )
        if unscored := own["surprisal"].null_count():
            study.tell(
                f"The surprisal is null for {counted(unscored, 'word')}: a word has none if a part "
                "of it is not scored, or if it has no token of its own."
            )

        if study.model.info.causal and not (score_rows(scores)["boundary"] != 0).any():
            study.tell(
                f"{study.model.name}'s tokenizer does not mark a word's beginning with a space, so "
                "there is no correction for word boundaries: surprisal is the plain sum."
            )

        if self.output:
            given = study.corpus if self.sentence is None else scores.corpus
            # A character without a token of its own was scored with the one before it.
            words = own if given == scores.corpus else own.drop_nulls("surprisal")
            result.output = with_surprisals(given, words)
        add_finding(result, self.measure(study))
        if self.sentence is None:
            add_corpus_report(result, own)
            result.add_file("words.html", partial(surprisal_page, scores, own))
        else:
            add_text_report(result, own, _with_top_tokens(by_layer, study) if by_layer else None)
        return result


def _lacks_spaces(corpus: Corpus) -> bool:
    if corpus.format not in UNTOKENISED:
        return False
    return lacks_spaces(corpus.scan("words").select("form").head(10_000).collect()["form"])


def _refuse_single_words(corpus: Corpus) -> None:
    """Reading times are published so, and a word's surprisal without its context is no use."""
    columns, lengths = corpus.column_names(), corpus.read("sentences", "length")["length"]
    if len(columns) > 1 and lengths.len() > 1 and (lengths == 1).sum() > 0.8 * lengths.len():
        raise UserError(
            f"The rows of {corpus.name} are single words. If they make up texts, name the column "
            f"that tells those apart with --join-by: {listed(columns)}. To score each word "
            "without context, give --template '{text}'."
        )


def _add_layer(result: Result, scores: Vectors, layer: int | None) -> pl.DataFrame:
    """The metrics and rows of a layer's lens, or of the model itself. Returns the words."""
    tokens, prefix = score_rows(scores, layer), "" if layer is None else "lens_"
    words = (
        scores.corpus.words["sentence_id", "word_id", "form"]
        .join(
            tokens["sentence_id", "sort_key", "group"].unique(),
            on="sentence_id",
            maintain_order="left",
        )
        .join(word_surprisals(tokens), ["sentence_id", "word_id"], "left", maintain_order="left")
        .with_columns(layer=pl.lit(layer, pl.Int32))
    )
    result.add_rows("surprisals", words[_SHOWN])
    known = words.drop_nulls("surprisal")
    result.add_mean(f"{prefix}surprisal", known["surprisal"], groups_of(known), layer=layer)
    if scores.model.info.causal:
        losses = -tokens["log_probability"].to_numpy()
        loss = mean_interval(losses, groups_of(tokens), is_proportion=False).within((0, None))
        with np.errstate(over="ignore"):
            value, low, high = np.exp(np.array([loss.value, loss.low, loss.high], np.float64))
        result.add_metric(f"{prefix}perplexity", value, layer=layer, low=low, high=high, n=loss.n)
    return words


def _with_top_tokens(by_layer: list[pl.DataFrame], study: Study) -> pl.DataFrame:
    spelt = vocabulary(study.store, study.model).select(top_token_id="token_id", top_token="token")
    return pl.concat(by_layer).join(spelt, on="top_token_id", how="left", maintain_order="left")
