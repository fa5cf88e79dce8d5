"""Attention trees: read a dependency tree off an attention head, or score every head.

Jawahar et al. (2019), section 6, after Raganato and Tiedemann (2018); the scores by relation
follow Clark et al. (2019). A word is taken to attend to its parent in the tree.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from features import UserError, Vectors
from features.corpora.splits import take
from features.messages import counted, progress
from probes import Need, Probe, Result, Study, option
from probes.attention.arborescences import best_tree
from probes.attention.attachment import CHAINS, Gold, arc_scores, best_offset, chain_hits, head_hits
from probes.attention.report import DIRECTIONS, add_head_scores, add_relations
from probes.attention.tree_report import add_tree
from probes.shared.folds import groups_of, tell_made_splits
from probes.shared.leakage.splitting import split_sentences
from probes.shared.metrics import gain, proportion
from probes.shared.statistics.arrays import Array
from probes.shared.treebanks import PUNCTUATION, parsed_sentences

METRICS = {
    "uas": proportion("UAS"),
    "uuas": proportion("UUAS"),
    "baseline_uas": proportion("baseline", baseline_of="uas"),
    "baseline_uuas": proportion("baseline", baseline_of="uuas"),
    "best_uuas_gain": gain("gain in UUAS over the best baseline"),
    "relation_accuracy": proportion("accuracy of a relation's best head"),
    "offset_accuracy": proportion("accuracy of a relation's best offset"),
    "relation_gain": gain("gain over the best offset"),
}
MIN_ARCS = 10  # of a relation, both to choose its head on and to score it on


@dataclass(frozen=True, kw_only=True)
class Attention(Probe):
    """Induce trees from attention: for one --sentence, or to score every head on a treebank.

    Example: probe run attention --sentence "The keys are here" --layer 11 --head 2 --root are
    """

    sentence: str | None = option(
        None, "Draw this sentence's tree instead of scoring a corpus. Spaces separate its words."
    )
    head: int | None = option(None, "With --sentence: the attention head, from 1.", minimum=1)
    root: str | None = option(
        None, "With --sentence: the root word, or its position from 1. Default: the best one."
    )
    weights: Literal["log", "raw"] = option(
        "log", "Maximise the sum of log attention, or of attention itself."
    )

    real_corpus = "a UD treebank (probe data fetch gum)"
    shared_options = ("grouping", "storage")

    def needs(self, study: Study) -> dict[str, Need]:
        if study.model.info.causal:
            study.tell(
                f"{study.model.name} reads left to right: no word can attend to a parent on its "
                "right, so such arcs are arbitrary."
            )
        if self.sentence is None:
            if self.head is not None or self.root is not None:
                raise UserError(
                    "--head and --root go with --sentence. On a corpus every head is scored, under "
                    "the gold root. Give a sentence, or leave them out."
                )
            sentences = parsed_sentences(study, ", or draw one tree with --sentence")
            sentences = split_sentences(study, take(sentences, study.limit))
            return {"maps": study.need(sentences, "word", "attention")}
        corpus, info = study.corpus_of(self.sentence), study.model.info
        if self.head is None or len(study.chosen_layers or ()) != 1:
            raise UserError(
                f"--sentence needs one --layer (1 to {info.depth}) and one --head "
                f"(1 to {info.heads}). To find a good head, score them all: --corpus TREEBANK."
            )
        if self.head > info.heads:
            raise UserError(
                f"{study.model.name} has no head {self.head}. Give --head from 1 to {info.heads}."
            )
        self._root_among(self.sentence.split())
        return {"maps": study.need(corpus.sentences, "word", "attention", corpus=corpus)}

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        if self.sentence is None or self.head is None:
            return self._score_heads(study, features["maps"])
        return self._draw_tree(study, features["maps"], self.sentence.split(), self.head)

    def _draw_tree(self, study: Study, maps: Vectors, words: list[str], head: int) -> Result:
        if maps.rows.is_empty():
            raise UserError(
                f"The sentence has no attention map: {', '.join(maps.left_out)}. Give another."
            )
        (layer,) = maps.layers
        attention = maps.maps(layer)[0][head - 1]
        scores = arc_scores(attention, self.weights)
        heads = best_tree(scores, self._root_among(words)) + 1
        if self.root is None:
            root = words[heads.argmin()]
            study.tell(
                f"No --root was given: this is the best tree over all roots, under {root!r}.",
                detail=True,
            )
        result, dependents = Result(), np.flatnonzero(heads)
        weight = float(scores[dependents, heads[dependents] - 1].sum())
        result.add_metric("tree_weight", weight, layer=layer, head=head, n=len(dependents))
        result.add_fact("heads", heads.tolist())
        add_tree(result, words, heads, attention, layer=layer, head=head, weights=self.weights)
        return result

    def _root_among(self, words: list[str]) -> int | None:
        """The root's index. A number is always a position, also where it is one of the words."""
        if self.root is None:
            return None
        root = str(self.root)
        if root.isdecimal() and 1 <= int(root) <= len(words):
            return int(root) - 1
        places = [at for at, word in enumerate(words, start=1) if word == root]
        if len(places) > 1 or (places and root.isdecimal()):
            choices = " or ".join(f"--root {place}" for place in places)
            raise UserError(
                f"--root {root} could mean several things. Give its position: {choices}."
            )
        if not places:
            raise UserError(
                f"The sentence has no root {root!r}. Give a position from 1 to {len(words)}, or "
                f"one of its words: {' '.join(dict.fromkeys(words))}"
            )
        return places[0] - 1

    def _score_heads(self, study: Study, maps: Vectors) -> Result:
        golds, arcs = _gold_trees(study, maps.rows)
        by_layer = []
        with progress("Inducing trees", len(maps.layers), "layers") as advance:
            for layer in maps.layers:
                by_layer.append(head_hits(maps.maps(layer), golds, self.weights))
                advance(1)
        heads = [(layer, head + 1) for layer in maps.layers for head in range(by_layer[0].shape[1])]
        hits, chains = np.concatenate(by_layer, axis=1), chain_hits(golds)

        result, sentences = Result(METRICS), groups_of(arcs)
        for metric, of_heads, of_chains in zip(("uas", "uuas"), hits[:2], chains, strict=True):
            for (layer, head), found in zip(heads, of_heads, strict=True):
                result.add_mean(metric, found, sentences, layer=layer, head=head)
            for name, found in zip(CHAINS, of_chains, strict=True):
                result.add_mean(f"baseline_{metric}", found, sentences, scheme=name)

        if arcs["chooses"].n_unique() == 2:
            _add_best_head(result, arcs, heads, hits[1], chains[1])
            _add_best_by_relation(result, study, arcs, heads, hits[2:])
        else:
            study.tell(
                "No best head is chosen, since that needs both training and held-out sentences. "
                "Raise --limit."
            )
        add_head_scores(result, self.weights)
        add_relations(result)
        return result


def _gold_trees(study: Study, sentences: pl.DataFrame) -> tuple[list[Gold], pl.DataFrame]:
    """Each sentence's tree, and one row for each arc of them all."""
    words = (
        sentences["sentence_id", "sort_key", "group", "split"]
        .join(study.corpus.words, on="sentence_id", maintain_order="left_right")
        .with_columns(punctuation=PUNCTUATION)
    )
    golds, rows, start = [], [], 0
    heads, punctuation = words["head"].to_numpy(), words["punctuation"].to_numpy()
    for length in sentences["length"]:
        gold = Gold.without(punctuation[start : start + length], heads[start : start + length])
        golds.append(gold)
        rows += (start + gold.kept[gold.dependents]).tolist()
        start += length
    if not rows:
        raise UserError("No sentence has two words besides punctuation. Raise --limit.")
    study.tell(
        f"Scoring {counted(len(rows), 'arc')} of {counted(len(golds), 'sentence')}. Heads and "
        "baselines get the same help: punctuation is removed first "
        f"({counted(start - len(rows) - len(golds), 'word')}), and the gold root is given and "
        "not scored.",
        detail=True,
    )
    return golds, words[rows].select(
        "sort_key",
        "group",
        relation="deprel",
        offset=np.concatenate([gold.offsets for gold in golds]),
        # A sentence that also stands in the train split is never one to score a choice on.
        chooses=(pl.col("split") == "train").any().over("sort_key"),
    )


def _add_best_head(
    result: Result, arcs: pl.DataFrame, heads: list[tuple[int, int]], hits: Array, chains: Array
) -> None:
    """`hits` is (heads, arcs) and `chains` is (chains, arcs)."""
    chooses = arcs["chooses"].to_numpy()
    best, chain = (int(each[:, chooses].sum(axis=1).argmax()) for each in (hits, chains))
    found, baseline, sentences = _held_out(arcs, hits[best], chains[chain])
    result.add_metric("best_layer", heads[best][0])
    result.add_metric("best_head", heads[best][1])
    result.add_mean("best_uuas", found, sentences)
    result.add_mean("best_uuas_gain", found - baseline, sentences, scheme=CHAINS[chain])


def _add_best_by_relation(
    result: Result, study: Study, arcs: pl.DataFrame, heads: list[tuple[int, int]], looks: Array
) -> None:
    """`looks` is (directions, heads, arcs)."""
    tell_made_splits(study, study.corpus)
    rare, labelled = [], arcs.with_row_index().drop_nulls("relation").sort("relation", "index")
    for (name,), rows in labelled.group_by("relation", maintain_order=True):
        choosing, relation = rows.filter("chooses"), str(name)
        if min(choosing.height, rows.height - choosing.height) < MIN_ARCS:
            rare.append(relation)
            continue
        counts = looks[:, :, choosing["index"].to_numpy()].sum(axis=2)
        direction, best = divmod(int(counts.argmax()), len(heads))
        offset = best_offset(choosing["offset"].to_numpy())
        found, baseline, sentences = _held_out(
            rows,
            looks[direction, best, rows["index"].to_numpy()],
            rows["offset"].to_numpy() == offset,
        )
        layer, head = heads[best]
        place: dict[str, Any] = {"layer": layer, "head": head, "relation": relation}
        place["direction"] = DIRECTIONS[direction]
        result.add_mean("relation_accuracy", found, sentences, **place)
        result.add_mean("relation_gain", found - baseline, sentences, **place)
        result.add_metric("offset", offset, relation=relation)
        result.add_mean("offset_accuracy", baseline, sentences, relation=relation)
    if rare:
        study.tell(
            f"No best head for {counted(len(rare), 'relation')} with under {MIN_ARCS} arcs in "
            f"train or in the other splits: {', '.join(rare)}.",
            detail=True,
        )


def _held_out(arcs: pl.DataFrame, found: Array, baseline: Array) -> tuple[Array, Array, Array]:
    """The hits of a head and a baseline on the arcs that chose neither, and their sentences."""
    held = ~arcs["chooses"].to_numpy()
    return found[held].astype(int), baseline[held], groups_of(arcs)[held]
