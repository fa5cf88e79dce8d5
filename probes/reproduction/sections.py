"""Each table and figure of the papers, with the printed value beside ours."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from features.messages import counted
from probes.pca.selection import PAPER_DEPTH, PAPER_LAYERS, layer_like
from probes.reproduction.evidence import Evidence, NotRun, absolute
from probes.reproduction.experiments import CAPTION_READINGS, PAPERS
from probes.senteval.probe import TASKS
from probes.shared.statistics.intervals import Estimate

JAWAHAR, NIKOLAEV = PAPERS["jawahar"], PAPERS["nikolaev"]


@dataclass(frozen=True)
class Cell:
    ours: Estimate | None
    paper: float | None
    paper_layer: int | None = None  # where the paper's value is from, if our model's depth differs


@dataclass(frozen=True)
class Grid:
    """Cells by row and column."""

    title: str
    corner: str
    rows: dict[str, dict[str, Cell]]
    scale: float = 1
    decimals: int = 2
    paper_decimals: int | None = None  # where the paper prints fewer

    @property
    def has_gaps(self) -> bool:
        return any(cell.ours is None for cells in self.rows.values() for cell in cells.values())


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    experiments: tuple[str, ...]
    figures: tuple[str, ...]  # patterns of the experiments' artifacts
    grids: Callable[[Evidence], list[Grid]] = lambda evidence: []
    examples: Callable[[Evidence], dict[int, list[list[str]]]] = lambda evidence: {}
    site: str | None = None  # which a model must have for the section to apply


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
    """Beside each of our layers stands the paper's at the same relative depth, if it has one."""
    depth, cells = evidence.model.info.depth, {}
    for layer in range(lowest, depth + 1):
        ours = _ours(evidence, name, metric, layer=layer, **place)
        papers, rest = divmod(layer * PAPER_DEPTH, depth)
        cells[str(layer)] = (
            Cell(ours, printed[papers - 1], _unless_same_depth(evidence, papers))
            if printed and papers and not rest
            else Cell(ours, None)
        )
    return cells


def _unless_same_depth(evidence: Evidence, papers_layer: int) -> int | None:
    return None if evidence.model.info.depth == PAPER_DEPTH else papers_layer


def _transposed(rows: dict[str, dict[str, Cell]]) -> dict[str, dict[str, Cell]]:
    return {
        column: {row: rows[row][column] for row in rows} for column in next(iter(rows.values()))
    }


def _phrases(evidence: Evidence) -> list[Grid]:
    row = _by_layer(evidence, "spans", "nmi", JAWAHAR["nmi"], lowest=0)
    return [Grid("NMI, averaged over k-means seeds", "Layer", _transposed({"NMI": row}))]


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
        columns["all"] = _by_layer(evidence, name, "accuracy", (), attractors=None)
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


def _correlation(evidence: Evidence, name: str, metric: str, **place: Any) -> Estimate | None:
    estimate = _ours(evidence, name, metric, **place)
    return estimate and absolute(estimate)


def _components(evidence: Evidence, name: str, papers_layer: int | None) -> dict[str, Cell]:
    """The row of the root vectors at one of the paper's layers; with no layer, the pooler's."""
    if papers_layer:
        key, label = str(papers_layer), _unless_same_depth(evidence, papers_layer)
        place = {"site": "ff", "layer": layer_like(evidence.model, papers_layer)}
        printed = {1: NIKOLAEV["first_component_and_length"].get(key)}
    else:
        key, label, place = "pooler", None, {"site": "pooler"}
        printed = dict(enumerate(NIKOLAEV["spearman_length"], 1))
    shares = [_ours(evidence, name, "explained_variance", pc=pc, **place) for pc in (1, 2, 3)]
    known = [share for share in shares if share]
    together = None
    if known == shares:
        together = Estimate(sum(share.value for share in known), None, None, known[0].n)
    cells = {
        "Variance, PC 1": Cell(shares[0], NIKOLAEV["first_component"].get(key), label),
        "Variance, PCs 1–3": Cell(together, NIKOLAEV["first_three_components"][key], label),
    }
    for pc in range(1, 6):
        ours, paper = (
            _correlation(evidence, name, "spearman_length", pc=pc, **place),
            printed.get(pc),
        )
        cells[f"PC {pc} with length"] = Cell(ours, paper and abs(paper), label)
    return cells


def _variance(evidence: Evidence, name: str, title: str) -> Grid:
    rows = {"pooler": _components(evidence, name, None)} if name == "pca" else {}
    for layer in PAPER_LAYERS:
        rows[f"root, ff {layer_like(evidence.model, layer)}"] = _components(evidence, name, layer)
    title += ": shares of the variance, and absolute Spearman correlations"
    return Grid(title, "Vectors", rows, decimals=3, paper_decimals=2)


def _correlations(evidence: Evidence) -> list[Grid]:
    rows = {
        label: {
            f"PC {pc}": Cell(
                _correlation(evidence, "pca", metric, site="pooler", pc=pc), abs(printed)
            )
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
        Section(
            "phrases",
            "Table 1 and Figure 1: phrases",
            ("spans",),
            ("nmi_by_layer", "tsne"),
            _phrases,
        ),
        Section(
            "tasks",
            "Table 2: ten sentence tasks",
            ("senteval", "senteval-derived"),
            ("accuracy_by_layer",),
            _sentence_tasks,
        ),
        Section(
            "agreement",
            "Table 3: subject-verb agreement",
            ("agreement", "agreement-as-published"),
            ("accuracy_by_layer",),
            _agreement,
        ),
        Section("roles", "Table 4: role schemes", ("tpdn",), ("r2_by_layer*",), _role_schemes),
        Section(
            "tree",
            "Figure 2: a tree from attention",
            tuple(
                f"attention-{reading}-{weights}"
                for reading in CAPTION_READINGS
                for weights in ("raw", "log")
            ),
            ("arc_diagram",),
        ),
    ],
    "nikolaev": [
        Section(
            "components",
            "Figure 1 and section 4: redundancy and length",
            ("pca",),
            ("neurons_pooler", "neurons_ff_root_?", "neurons_ff_root_??", "scree"),
            lambda evidence: [_variance(evidence, "pca", "With an attention mask")],
        ),
        Section(
            "pooler",
            "Table 1: the pooler's components",
            ("pca",),
            (),
            _correlations,
            _extreme_sentences,
            site="pooler",
        ),
        Section(
            "padding",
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
            site="ff",
        ),
    ],
}
