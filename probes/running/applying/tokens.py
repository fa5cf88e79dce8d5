"""`probe apply --unit subword`: each token's score, in SQL and on a page."""

from functools import partial

import numpy as np
import polars as pl

from features import UserError, Vectors
from features.extraction.units import OUTLIER_NORM
from features.study import Study
from features.vectors.needs import Need
from features.vectors.tokens import written_tokens
from probes.shared.classifiers.fitted import Fitted
from probes.shared.classifiers.outcome import as_labels
from probes.shared.display.shaded import shaded_page
from probes.shared.labels.dataset import Dataset
from probes.shared.result import Result


def need_of_tokens(study: Study, dataset: Dataset, fitted: Fitted) -> Need:
    reads = fitted.reads
    if reads["site"] == "pooler" or reads["unit"] == "span" or reads["targets"] == 2:
        what = "the pooler" if reads["site"] == "pooler" else "two vectors side by side"
        raise UserError(f"The probe reads {what}, so it scores no token. Leave out --unit.")
    if not (fitted.is_linear or reads["unit"] == "subword"):
        raise UserError(
            "An MLP that was not trained on tokens cannot score a single token. Fit --classifier "
            "linear, or with --unit subword."
        )
    texts = dataset.rows.select("sentence_id").unique(maintain_order=True)
    return study.need(texts, "subword", reads["site"])


def add_tokens(result: Result, vectors: Vectors, fitted: Fitted, examples: pl.DataFrame) -> None:
    """`examples` has the predictions at the probe's own unit, which rank the texts."""
    layer, count = fitted.reads["layer"], vectors.rows.height
    scores, predicted = np.empty(count), np.empty(count, int if fitted.classes else float)
    norms = np.empty(count)
    for numbers, x in vectors.batches(layer):
        norms[numbers] = np.linalg.norm(x, axis=1)
        scores[numbers], predicted[numbers] = fitted.scores(x), fitted.predict(x)
    tokens = written_tokens(vectors).select(
        *("sentence_id", "position", "token", "role", "word_id"),
        score=scores,
        predicted=as_labels(predicted, fitted.classes),
        layer=pl.lit(layer, pl.Int32),
    )
    result.add_rows("token_predictions", tokens)
    shown = tokens.with_columns(norm=norms).with_columns(faint=_is_aside())
    result.add_file("tokens.html", partial(_page, vectors, fitted, shown, examples))


def _is_aside() -> pl.Expr:
    """Tokens unlike those of training get extreme scores, which would pale the rest."""
    position, role, norm = pl.col("position"), pl.col("role"), pl.col("norm")
    is_word = pl.col("word_id").is_not_null()
    in_text = position.is_between(position.filter(is_word).min(), position.filter(is_word).max())
    is_alike = (in_text | (role == role.filter(is_word).first())).fill_null(False)
    return (~is_alike | (norm > OUTLIER_NORM * norm.median())).over("sentence_id")


def _page(vectors: Vectors, fitted: Fitted, tokens: pl.DataFrame, examples: pl.DataFrame) -> str:
    by_word, label = bool(fitted.reads["targets"]), pl.col("label")
    texts = examples.group_by("sentence_id").agg(
        text_score=pl.col("score").max(),
        label=pl.when(label.n_unique() == 1).then("label " + label.first()),
        flagged=pl.when(pl.col("flagged").any()).then(pl.lit("flagged")),
    )
    caption = (pl.format("sentence {}", "sentence_id"), "label", "flagged")
    is_of_predicted = len(fitted.classes) > 2 and not fitted.positive
    shown = tokens.join(texts, on="sentence_id", maintain_order="left").with_columns(
        text="sentence_id",
        caption=pl.concat_str(caption, separator=" · ", ignore_nulls=True),
        note="predicted" if is_of_predicted else "role",
    )
    if fitted.classes:
        measure = "Score for " + ("its class" if is_of_predicted else repr(fitted.classes[-1]))
    else:
        measure = "Prediction"
    about = (
        f"{vectors.model.name} on {vectors.corpus.name}, with the probe of layer "
        f"{fitted.reads['layer']}. Texts are ranked by their {'highest word ' if by_word else ''}"
        "score. Special tokens, the template, other speakers and outliers are grey."
    )
    return shaded_page("Each token's score", about, measure, {"": shown})
