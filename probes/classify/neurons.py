"""What a sparse probe's neurons respond to: each class's mean, and the texts that excite them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from features.extraction.components import Component
from features.vectors.reading import Matrix
from features.vectors.tokens import written_tokens
from probes import Result, Study
from probes.shared.classifiers.activations import Activations
from probes.shared.display.shaded import shaded_page

NEURONS_SHOWN, TEXTS_SHOWN = 4, 20
# For each neuron. The page stores all of a layer's neurons at every token of its texts.
WORDS_SHOWN = 1000


def neuron_rows(study: Study, vectors: Activations, ranked: Sequence[Component]) -> pl.DataFrame:
    """For the view `neurons`: a row for each neuron and class, or for numbers one for each."""
    x, dataset = _values(study, vectors, ranked), vectors.dataset
    neurons = pl.DataFrame(ranked, ["layer", "neuron"], orient="row").with_columns(
        rank=pl.int_range(1, pl.len() + 1), name=pl.Series(each.name("neuron") for each in ranked)
    )
    classes = {label: dataset.y == index for index, label in enumerate(dataset.classes)}
    return pl.concat(
        neurons.with_columns(label=pl.lit(label, pl.String), mean=x[own].mean(0, dtype=np.float64))
        for label, own in classes.items() or [(None, np.ones(len(x), bool))]
    )


def add_neuron_page(
    result: Result, study: Study, vectors: Activations, ranked: Sequence[Component]
) -> None:
    """A text ranks by the highest value that the probe read in it."""
    shown, corpus = ranked[:NEURONS_SHOWN], vectors.dataset.corpus
    originals = corpus.scan("sentences").filter(pl.col("origin_id").is_null())
    lengths = originals.select("sentence_id", "length").collect()
    texts = [
        vectors.dataset.rows.select("sentence_id", "label", "test_corpus", text_score=values)
        .filter(pl.col("test_corpus").is_null())
        .join(lengths, on="sentence_id", maintain_order="left")
        .sort("text_score", descending=True, maintain_order=True)
        .unique("sentence_id", keep="first", maintain_order=True)
        .head(TEXTS_SHOWN)
        .filter(pl.col("length").cum_sum() - pl.col("length") < WORDS_SHOWN)
        for values in _values(study, vectors, shown).T
    ]
    ids, layer = pl.concat(texts).select(pl.col("sentence_id").unique().sort()), shown[0].layer
    if ids.is_empty():
        return
    subwords = study.vectors(study.need(ids, "subword", "neuron", layers=[layer]))
    tokens, x, sections = written_tokens(subwords), subwords.matrix(layer), {}
    for neuron, own in zip(shown, texts, strict=True):
        sections[neuron.name("neuron")] = (
            tokens.with_columns(score=x[:, neuron.number - 1])
            .join(own, on="sentence_id", maintain_order="left")
            .with_columns(
                text="sentence_id", caption=pl.format("sentence {}: {}", "sentence_id", "label")
            )
        )
    about = (
        f"{study.model.name} on {corpus.name}, layer {layer}. A text is ranked by the value that "
        "the probe read. Texts are shown whole and unmasked, and perturbed copies not at all."
    )
    title = f"The best neurons for {vectors.dataset.name}, and what excites them"
    result.add_file("neurons.html", partial(shaded_page, title, about, "Activation", sections))


def _values(study: Study, vectors: Activations, neurons: Sequence[Component]) -> Matrix:
    """(examples, neurons), which are of one layer. Of two words or a span's ends, the mean."""
    x = vectors.matrix(neurons[0].layer)
    by_end = x.reshape(len(x), -1, study.model.info.neurons)
    return np.asarray(by_end[..., [each.number - 1 for each in neurons]].mean(axis=1))
