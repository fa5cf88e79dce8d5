"""The experiments of both papers, as runs of our probes with the papers' settings."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from features import Corpus, UserError
from features.messages import counted
from features.vectors.models import Model
from probes.pca.selection import layer_like
from probes.reproduction.data import (
    CONLL2000,
    GUM,
    LINZEN,
    SENTEVAL,
    SNLI,
    CorpusFinder,
    PaperCorpus,
)

PAPERS: dict[str, dict[str, Any]] = tomllib.loads(
    Path(__file__).with_name("papers.toml").read_text("utf-8")
)
EXAMPLE, EXAMPLE_ROOT = "The keys to the cabinet are on the table", "are"
CAPTION_READINGS = {"captioned": (2, 11), "swapped": (11, 2)}  # Figure 2's layer and head
Options = dict[str, Any]
# Where the papers' methods differ from our defaults.
ALL_VECTORS: Options = {"drop_outliers": False}
PLAIN_PCA: Options = {**ALL_VECTORS, "in_sample": True}


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    probe: str
    wanted: PaperCorpus | None
    options: Options = field(default_factory=dict)
    scaled_down: Options = field(default_factory=dict)  # where the full size takes too long
    quick: Options = field(default_factory=dict)
    sized_like: str | None = None  # an earlier experiment, which decides whether to scale down
    corpus: Corpus | None = None
    problem: str | None = None  # why it cannot run


def jawahar(finder: CorpusFinder, model: Model) -> list[Experiment]:
    blocks = f"1-{model.info.depth}"
    spans = Experiment(
        "spans",
        "Table 1, Figure 1: phrase clusters",
        "spans",
        CONLL2000,
        ALL_VECTORS,
        quick={"limit": 350},
    )
    tasks = Experiment(
        "senteval",
        "Table 2: sentence tasks",
        "senteval",
        SENTEVAL,
        {"layer": blocks, "classifier": "mlp", "untrained": True},
        scaled_down={"limit": 2000},
        quick={"limit": 150},
    )
    agreement = Experiment(
        "agreement",
        "Table 3: agreement at the mask",
        "agreement",
        LINZEN,
        {"layer": blocks, "classifier": "mlp"},
        scaled_down={"limit": 20_000},
        quick={"limit": 1000},
    )
    tpdn = Experiment(
        "tpdn",
        "Table 4: tensor product networks",
        "tpdn",
        SNLI,
        {"layer": blocks, "seeds": 5},
        scaled_down={"seeds": 1, "limit": 7000},
        quick={
            "seeds": 1,
            "limit": 400,
            "layer": ",".join(str(layer_like(model, n)) for n in (2, 6, 10)),
        },
    )
    spans, tasks, agreement, tpdn = (
        _with_corpus(each, finder) for each in (spans, tasks, agreement, tpdn)
    )
    if agreement.corpus and LINZEN.has_format_of(agreement.corpus):
        agreement = replace(agreement, options={**agreement.options, "paper_splits": True})
    as_published = replace(
        agreement,
        name="agreement-as-published",
        title="Table 3: agreement at the script's position",
        options={**agreement.options, "as_published": True},
    )
    trees = [
        Experiment(
            f"attention-{reading}-{weights}",
            f"Figure 2: layer {layer}, head {head}, {weights} attention",
            "attention",
            None,
            {
                "sentence": EXAMPLE,
                "root": EXAMPLE_ROOT,
                "layer": str(layer),
                "head": head,
                "weights": weights,
            },
            problem=lack_of_head(model, layer, head),
        )
        for reading, (layer, head) in CAPTION_READINGS.items()
        for weights in ("raw", "log")
    ]
    return [spans, tasks, *_remaining_tasks(tasks, finder), agreement, as_published, tpdn, *trees]


def nikolaev(finder: CorpusFinder, model: Model) -> list[Experiment]:
    whole = _with_corpus(
        Experiment(
            "pca",
            "Figure 1, Table 1: principal components",
            "pca",
            GUM,
            PLAIN_PCA,
            quick={"limit": 300},
        ),
        finder,
    )
    padded = replace(
        whole,
        name="pca-as-published",
        title="Root vectors, padded as in the script",
        options={**PLAIN_PCA, "site": ("ff",), "as_published": True},
        scaled_down={"limit": 250},
        quick={"limit": 30},
    )
    # Shares of variance depend on the sample's size, so the padded run has a masked twin.
    masked = replace(
        padded,
        name="pca-masked",
        title="Root vectors, masked, on the same sentences",
        options={**PLAIN_PCA, "site": ("ff",)},
        sized_like=padded.name,
    )
    return [whole, padded, masked]


EXPERIMENTS: dict[str, Callable[[CorpusFinder, Model], list[Experiment]]] = {
    "jawahar": jawahar,
    "nikolaev": nikolaev,
}


def lack_of_head(model: Model, layer: int, head: int) -> str | None:
    """A head has no counterpart at the same relative place in a smaller model."""
    if layer <= model.info.depth and head <= model.info.heads:
        return None
    size = f"{counted(model.info.depth, 'layer')} of {counted(model.info.heads, 'head')}"
    return f"This model has {size}, and so no head {head} in layer {layer}."


def _with_corpus(experiment: Experiment, finder: CorpusFinder) -> Experiment:
    wanted = experiment.wanted
    try:
        return replace(experiment, corpus=finder.find(wanted) if wanted else None)
    except UserError as error:
        return replace(experiment, problem=str(error))


def _remaining_tasks(tasks: Experiment, finder: CorpusFinder) -> list[Experiment]:
    """The tasks that a substitute corpus lacks, derived from a treebank if there is one."""
    lacking = [
        task
        for task in PAPERS["jawahar"]["accuracy"]
        if tasks.corpus and task not in tasks.corpus.tasks
    ]
    treebank = lacking and (finder.in_folder("trees") or finder.in_folder("conllu"))
    if not treebank or not (derived := tuple(task for task in lacking if task in treebank.tasks)):
        return []
    options = {**tasks.options, "task": derived}
    title = "Table 2: the remaining tasks, derived"
    return [replace(tasks, name="senteval-derived", title=title, options=options, corpus=treebank)]
