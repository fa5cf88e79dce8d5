"""The finding and the tables of `probe apply`."""

import polars as pl

from features import Corpus
from features.messages import counted, shortened
from probes.shared.classifiers.fitted import Fitted
from probes.shared.metrics import decimals
from probes.shared.result import Result

ROWS_SHOWN = 10
_LONGEST_TEXT = 70


def add_report(result: Result, rows: pl.DataFrame, corpus: Corpus, fitted: Fitted) -> None:
    """`result` holds the metrics already, if there are labels."""
    _set_finding(result, rows, fitted)
    shown = rows.head(ROWS_SHOWN)
    cells = {"text": [shortened(text, _LONGEST_TEXT) for text in shown["text"]]}
    for heading, column in (("word", "word_id"), ("second word", "second_word_id")):
        if shown[column].count():
            places = shown.select("sentence_id", word_id=column)
            words = places.join(corpus.words, on=places.columns, how="left", maintain_order="left")
            cells[heading] = words["form"].to_list()
    labels = ["label"] if rows["label"].count() else []
    answers = ["predicted", "score"] if fitted.classes else ["score"]
    answers += ["flagged"] if rows["flagged"].count() else []
    result.add_table(
        "first_predictions",
        f"The first {shown.height} of {counted(rows.height, 'prediction')}",
        pl.DataFrame(cells).hstack(shown[[*labels, *answers]]),
        note="--output FILE writes them all, and they are in the SQL view predictions.",
    )


def _set_finding(result: Result, rows: pl.DataFrame, fitted: Fitted) -> None:
    layer = fitted.reads["layer"]
    probe = "The probe" if layer is None else f"The probe of layer {layer}"
    found = {row["metric"]: row for row in result.metrics().iter_rows(named=True)}
    if "accuracy" in found:
        text = (
            f"{probe} is right on {result.in_words(found['accuracy'])} of "
            f"{counted(found['accuracy']['n'], 'new labelled example')}; the majority baseline is "
            f"{result.amount(found['majority'])}."
        )
        text += f" AUROC: {result.in_words(found['auroc'])}." if "auroc" in found else ""
        result.set_finding(text, "accuracy", layer=layer)
    elif "r2" in found:
        result.set_finding(
            f"{probe} has an R² of {result.in_words(found['r2'])}.", "r2", layer=layer
        )
    elif rows["flagged"].count():
        result.set_finding(
            f"{probe} flags {rows['flagged'].sum():,} of {counted(rows.height, 'example')} as "
            f"{fitted.positive!r}: their score is above {decimals(fitted.threshold)}."
        )
    elif fitted.classes:
        counts = (
            rows["predicted"].value_counts().sort("count", "predicted", descending=[True, False])
        )
        answers = ", ".join(f"{label!r} ({count:,})" for label, count in counts.head(5).rows())
        result.set_finding(f"{probe} labels {counted(rows.height, 'example')}: {answers}.")
    else:
        mean = decimals(float(rows["score"].to_numpy().mean()))
        result.set_finding(f"{probe} predicts {mean} on average.")
