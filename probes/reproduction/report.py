"""A reproduction's plan and result as tables, and the report as one page."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from features.messages import counted, readable_size, readable_time
from features.store.runs import RunRecord
from probes.pca.selection import PAPER_DEPTH
from probes.reproduction import jawahar_claims, nikolaev_claims
from probes.reproduction.evidence import FAILS, HOLDS, Claim, Evidence
from probes.reproduction.experiments import PAPERS
from probes.reproduction.planning import Step
from probes.reproduction.sections import SECTIONS, Grid, Section
from probes.running.stored import StoredRun
from probes.shared.display.pages import embedded_file, render_page
from probes.shared.display.tables import Table
from probes.shared.result import Result

CLAIMS = {"jawahar": jawahar_claims.CLAIMS, "nikolaev": nikolaev_claims.CLAIMS}
# The experiments' metrics that the parent run repeats.
_HEADLINES = (
    *("nmi", "accuracy", "gain", "mse"),
    *("explained_variance", "spearman_length", "spearman_hapax"),
)
_NOT_COMPARABLE = (
    "A verdict on substitute or synthetic data, or on another model, is not one on the paper."
)


def plan_table(paper: str, steps: Sequence[Step]) -> Table:
    rows = [
        {
            "experiment": step.experiment.title,
            "corpus": _corpus_name(step),
            "size": step.size,
            "time": _time(step),
            "disk": readable_size(step.bytes) if step.bytes else "–",
        }
        for step in steps
    ]
    seconds, size = (sum(getattr(step, name) for step in steps) for name in ("seconds", "bytes"))
    note = (
        f"Roughly {readable_time(seconds)} and {readable_size(size)} in all. "
        "If it is interrupted, the same command goes on where it stopped."
    )
    return Table(f"The plan for “{PAPERS[paper]['title']}”", pl.DataFrame(rows), note)


def report(paper: str, evidence: Evidence, record: RunRecord) -> Result:
    result, claims = Result(), [_decided(paper, evidence, claim) for claim in CLAIMS[paper]]
    verdicts = Counter(claim["verdict"] for claim in claims)
    listed = ", ".join(f"{verdict}: {number}" for verdict, number in verdicts.most_common())
    finding = f"Verdicts on the paper's {len(claims)} claims. {listed.capitalize()}."
    result.set_finding(finding + _departures(paper, evidence))
    result.add_fact("claims", claims)
    result.add_rows("claims", pl.DataFrame(claims))
    shown = pl.DataFrame(claims)["claim", "verdict", "basis"]
    note = "" if all(claim["comparable"] for claim in claims) else _NOT_COMPARABLE
    result.add_table("claims", "The paper's claims", shown, note=note)
    beside = pl.DataFrame(claims).select("claim", "paper", ours="evidence", verdict="verdict")
    result.add_table("findings", "The paper's findings and ours", beside, note=note, printed=False)
    for name, step in evidence.steps.items():
        if step.record:
            run = StoredRun(evidence.store, step.record)
            result.declared |= run.declared
            for row in run.metrics.filter(pl.col("metric").is_in(_HEADLINES)).to_dicts():
                result.add_metric(row.pop("metric"), row.pop("value"), experiment=name, **row)

    sections = {section.key: _section(paper, evidence, section) for section in SECTIONS[paper]}
    result.add_table("values", "Ours beside the paper's", _values(sections.values()), printed=False)
    page = render_page(
        Path(__file__).with_name(f"{paper}.html"),
        title=f"Reproducing “{PAPERS[paper]['title']}”",
        citation=PAPERS[paper]["citation"],
        record=record,
        claims=[(row, claim.section) for row, claim in zip(claims, CLAIMS[paper], strict=True)],
        styles={HOLDS: "holds", FAILS: "fails"},
        depth=evidence.model.info.depth,
        paper_depth=PAPER_DEPTH,
        sections=sections,
    )
    result.add_file("report.html", page)
    return result


def _decided(paper: str, evidence: Evidence, claim: Claim) -> dict[str, Any]:
    verdict, numbers = claim.decision(evidence)
    step = evidence.steps[claim.experiment]
    return {
        "claim": claim.text,
        "verdict": verdict,
        "paper": claim.paper,
        "evidence": numbers,
        "rule": claim.rule,
        "comparable": not _differences(paper, evidence, step),
        "basis": _basis(paper, evidence, step),
    }


def _departures(paper: str, evidence: Evidence) -> str:
    """For the finding, which is quoted without its table."""
    steps = [evidence.steps[claim.experiment] for claim in CLAIMS[paper]]
    found = [
        each for step in steps if step.record and (each := _differences(paper, evidence, step))
    ]
    if not found:
        return ""
    kinds = " or ".join(dict.fromkeys(kind for each in found for kind in each))
    return f" With {kinds} behind {len(found)} of them, this is no reproduction of the paper."


def _time(step: Step) -> str:
    if step.error:
        return "cannot run"
    return "done" if step.record else readable_time(step.seconds)


def _corpus_name(step: Step) -> str:
    corpus, wanted = step.experiment.corpus, step.experiment.wanted
    if not (corpus and wanted):
        return "missing" if wanted else "–"
    if wanted.is_met_by(corpus):
        return corpus.name
    return f"{corpus.name} ({'synthetic' if corpus.synthetic else 'substitute'})"


def _differences(paper: str, evidence: Evidence, step: Step) -> list[str]:
    """What makes an experiment's figures not comparable with the paper's."""
    corpus, wanted, found = step.experiment.corpus, step.experiment.wanted, []
    if not step.record:
        return ["not run"]
    if corpus and wanted and not wanted.is_met_by(corpus):
        found.append("synthetic data" if corpus.synthetic else "substitute data")
    if evidence.model.name not in (name := PAPERS[paper]["model"], name.partition("/")[2]):
        found.append("another model")
    return found


def _basis(paper: str, evidence: Evidence, step: Step) -> str:
    basis = ", ".join(_differences(paper, evidence, step)) or "the paper's data"
    return f"{basis}, scaled down" if step.scaled_down else basis


def _section(paper: str, evidence: Evidence, section: Section) -> dict[str, Any]:
    steps = [evidence.steps[name] for name in section.experiments if name in evidence.steps]
    figures = [
        {"image": embedded_file(path, step.experiment.title), "caption": step.experiment.title}
        for step in steps
        if step.record
        for pattern in section.figures
        for path in sorted(step.record.folder(evidence.store).glob(f"artifacts/{pattern}.png"))
    ]
    return {
        "title": section.title,
        "inapplicable": evidence.lack_of(section.site) if section.site else None,
        "experiments": [
            (step, _differences(paper, evidence, step), step.record and _sample(evidence, step))
            for step in steps
        ],
        "grids": section.grids(evidence),
        "figures": figures,
        "examples": section.examples(evidence),
    }


def _sample(evidence: Evidence, step: Step) -> str:
    """How many items were used, and how many of them were scored."""
    name, rows = step.experiment.name, step.needs[0].rows
    if step.experiment.probe == "senteval":
        tested = evidence.metric(name, "best_accuracy")["task", "n"].rows()
        used = {need.rows["task"][0]: need.rows.height for need in step.needs}
        return "; ".join(f"{task} {used[task]:,} ({n:,} tested)" for task, n in tested)
    if step.experiment.probe in ("agreement", "tpdn"):
        sizes = ", ".join(f"{rows.filter(split=s).height:,} {s}" for s in ("train", "dev", "test"))
        return f"{counted(rows.height, 'sentence')}: {sizes}"
    return counted(rows.height, "span" if step.experiment.probe == "spans" else "sentence")


def _values(sections: Iterable[dict[str, Any]]) -> pl.DataFrame:
    def lines(title: str, grid: Grid) -> list[dict[str, Any]]:
        return [
            {"section": title, "table": grid.title, "row": row, "column": column}
            | {
                name: _scaled(getattr(cell.ours, name, None), grid)
                for name in ("value", "low", "high")
            }
            | {"n": cell.ours and cell.ours.n, "paper": _scaled(cell.paper, grid)}
            | {"paper_layer": cell.paper_layer}
            for row, cells in grid.rows.items()
            for column, cell in cells.items()
        ]

    rows = [
        line for each in sections for grid in each["grids"] for line in lines(each["title"], grid)
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def _scaled(value: float | None, grid: Grid) -> float | None:
    return None if value is None else round(float(value) * grid.scale, 6)
