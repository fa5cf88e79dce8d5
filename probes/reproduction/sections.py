"""Each table and figure of the papers, with the printed value beside ours."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from features.messages import counted
from probes.pca.selection import PAPER_DEPTH, PAPER_LAYERS, layer_like
from probes.reproduction.evidence import Evidence, NotRun
from probes.reproduction.experiments import PAPERS
from probes.senteval.probe import TASKS
from probes.shared.statistics.intervals import Estimate

JAWAHAR, NIKOLAEV = PAPERS["jawahar"], PAPERS["nikolaev"]


@dataclass(frozen=True)
class Cell:
    ours: Estimate | None
    paper: float | None


@dataclass(frozen=True)
class Grid:
    """Cells by row and column."""

    title: str
    corner: str
    rows: dict[str, dict[str, Cell]]
    scale: float = 1
    decimals: int = 2
    paper_decimals: int | None = None  # where the paper prints fewer


@dataclass(frozen=True)
class Section:
    title: str
    experiments: tuple[str, ...]
    figures: tuple[str, ...]  # patterns of the experiments' artifacts
    grids: Callable[[Evidence], list[Grid]] = lambda evidence: []
    examples: Callable[[Evidence], dict[int, list[list[str]]]] = lambda evidence: {}


def _ours(evidence: Evidence, name: str, metric: str, **place: Any) -> Estimate | None:
    with suppress(NotRun):
        return evidence.estimate(name, metric, **place)
    return None


def _by_layer(
    evidence: Evidence,
    name: str,
    metric: str,
    printed: Sequence[float],
    lowest: int = 1,
    **place: Any,
) -> dict[str, Cell]:
    """The paper's layers stand only beside those of a model of the same depth."""
    depth = evidence.model.info.depth
    paper = dict(enumerate(printed, 1)) if depth == PAPER_DEPTH else {}
    return {
        str(layer): Cell(_ours(evidence, name, metric, layer=layer, **place), paper.get(layer))
        for layer in range(lowest, depth + 1)
    }


def _transposed(rows: dict[str, dict[str, Cell]]) -> dict[str, dict[str, Cell]]:
    return {
        column: {row: rows[row][column] for row in rows} for column in next(iter(rows.values()))
    }


def _phrases(evidence: Evidence) -> list[Grid]:
    row = _by_layer(evidence, "spans", "nmi", JAWAHAR["nmi"], lowest=0)
    title = "NMI; the interval is the range over k-means seeds"
    return [Grid(title, "Layer", _transposed({"NMI": row}))]


def _sentence_tasks(evidence: Evidence) -> list[Grid]:
    ran = evidence.sentence_tasks()

    def grid(metric: str, title: str) -> Grid:
        columns = {
            heading.name: _by_layer(
                evidence, ran.get(task, "senteval"), metric, JAWAHAR[metric][task], task=task
            )
            for task, heading in TASKS.items()
        }
        return Grid(title, "Layer", _transposed(columns), scale=100, decimals=1)

    return [grid("accuracy", "Accuracy (%)"), grid("gain", "Trained minus untrained (points)")]


def _agreement(evidence: Evidence) -> list[Grid]:
    def grid(name: str, where: str) -> Grid:
        columns = {
            counted(int(count), "attractor"): _by_layer(
                evidence, name, "accuracy", printed, attractors=int(count)
            )
            for count, printed in JAWAHAR["agreement"].items()
        }
        return Grid(
            f"Accuracy (%), read {where}", "Layer", _transposed(columns), scale=100, decimals=1
        )

    return [
        grid("agreement", "at the mask"),
        grid("agreement-as-published", "at the script's position"),
    ]


def _role_schemes(evidence: Evidence) -> list[Grid]:
    columns = {
        scheme: _by_layer(evidence, "tpdn", "mse", printed, scheme=scheme)
        for scheme, printed in JAWAHAR["mse"].items()
    }
    title = "Mean squared error × 1000"
    return [Grid(title, "Layer", _transposed(columns), scale=1000, paper_decimals=1)]


def _settings(evidence: Evidence) -> dict[str, tuple[str, dict[str, Any]]]:
    """By our name for it: a setting's key in the paper's values, and its place in our results."""
    layers = {layer: layer_like(evidence.model, layer) for layer in PAPER_LAYERS}
    roots = {
        f"root, ff {ours}": (str(paper), {"site": "ff", "layer": ours})
        for paper, ours in layers.items()
    }
    return {"pooler": ("pooler", {"site": "pooler"}), **roots}


def _absolute(estimate: Estimate | None, printed: float | None) -> Cell:
    """A component's sign is arbitrary, so correlations are compared without it."""
    if estimate and estimate.value < 0:
        low, high = (None if end is None else -end for end in (estimate.high, estimate.low))
        estimate = Estimate(-estimate.value, low, high, estimate.n)
    return Cell(estimate, printed and abs(printed))


def _variance(evidence: Evidence, name: str, title: str) -> Grid:
    rows = {}
    for setting, (key, place) in _settings(evidence).items():
        shares = [_ours(evidence, name, "explained_variance", pc=pc, **place) for pc in (1, 2, 3)]
        known = [share for share in shares if share]
        together = (
            Estimate(sum(s.value for s in known), None, None, known[0].n)
            if len(known) == 3
            else None
        )
        length = _ours(evidence, name, "spearman_length", pc=1, **place)
        printed = (
            NIKOLAEV["spearman_length"][0]
            if key == "pooler"
            else NIKOLAEV["first_component_and_length"].get(key)
        )
        if name == "pca" or key != "pooler":
            rows[setting] = {
                "Variance, PC 1": Cell(shares[0], NIKOLAEV["first_component"].get(key)),
                "Variance, PCs 1–3": Cell(together, NIKOLAEV["first_three_components"][key]),
                "PC 1 with length": _absolute(length, printed),
            }
    return Grid(title, "Vectors", rows, decimals=3, paper_decimals=2)


def _correlations(evidence: Evidence) -> list[Grid]:
    rows = {
        label: {
            f"PC {pc}": _absolute(_ours(evidence, "pca", metric, site="pooler", pc=pc), printed)
            for pc, printed in enumerate(NIKOLAEV[metric], 1)
        }
        for label, metric in (
            ("Sentence length", "spearman_length"),
            ("Hapax count", "spearman_hapax"),
        )
    }
    return [Grid("The pooler's components: absolute Spearman correlations", "With", rows)]


def _extreme_sentences(evidence: Evidence) -> dict[int, list[list[str]]]:
    """For each of the pooler's components, the four lowest and the four highest sentences."""
    if not evidence.has("pca"):
        return {}
    scores = evidence.view("pca", "component_scores").filter(site="pooler")
    texts = scores.join(evidence.corpus("pca").sentences, on="sentence_id").sort("pc", "score")
    return {
        int(pc): [
            each["text"].unique(maintain_order=True)[:4].to_list()
            for each in (rows, rows.reverse())
        ]
        for (pc,), rows in texts.group_by("pc", maintain_order=True)
    }


SECTIONS = {
    "jawahar": [
        Section("Table 1 and Figure 1: phrases", ("spans",), ("nmi_by_layer", "tsne"), _phrases),
        Section(
            "Table 2: ten sentence tasks",
            ("senteval", "senteval-derived"),
            ("accuracy_by_layer",),
            _sentence_tasks,
        ),
        Section(
            "Table 3: subject-verb agreement",
            ("agreement", "agreement-as-published"),
            ("accuracy_by_layer",),
            _agreement,
        ),
        Section("Table 4: role schemes", ("tpdn",), ("r2_by_layer*",), _role_schemes),
        Section(
            "Figure 2: a tree from attention",
            tuple(
                f"attention-{reading}-{weights}"
                for reading in ("captioned", "swapped")
                for weights in ("raw", "log")
            ),
            ("arc_diagram",),
        ),
    ],
    "nikolaev": [
        Section(
            "Figure 1 and section 4.1: redundancy",
            ("pca",),
            ("neurons_pooler", "neurons_ff_root_?", "neurons_ff_root_??", "scree"),
            lambda evidence: [_variance(evidence, "pca", "With an attention mask")],
        ),
        Section(
            "Table 1: the pooler's components", ("pca",), (), _correlations, _extreme_sentences
        ),
        Section(
            "The root vectors both ways",
            ("pca-as-published", "pca-masked"),
            (),
            lambda evidence: [
                _variance(
                    evidence,
                    "pca-as-published",
                    "Padded to 512 tokens with no mask, as in the script",
                ),
                _variance(evidence, "pca-masked", "With an attention mask, on the same sentences"),
            ],
        ),
    ],
}
