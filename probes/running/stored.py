"""Finished runs, as a program or a notebook sees them."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from features.errors import UserError
from features.store.layout import Store
from features.store.runs import RunRecord, stored_runs
from features.workspace import Workspace

if TYPE_CHECKING:
    from probes.shared.classifiers.fitted import Fitted


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A finished run, as the store holds it."""

    run_id: str
    probe: str
    model: str
    corpus: str
    metrics: pl.DataFrame  # metric, layer, the slices, value, low, high, n
    artifacts: list[Path]
    notices: list[str]
    finding: str
    warnings: list[str]  # some of the notices
    workspace: Workspace = field(kw_only=True)
    _record: RunRecord = field(kw_only=True)

    @classmethod
    def load(cls, run_id: str, workspace: Workspace | None = None) -> Self:
        """By its id or the end of that, or the latest of a name or a probe."""
        store = workspace_or_default(workspace).store
        return cls.of_record(store, find_run(store, run_id))

    @classmethod
    def of_record(cls, store: Store, record: RunRecord) -> Self:
        files = record.folder(store).glob("artifacts/*")
        return cls(
            *(record.run_id, record.probe, record.model, record.corpus),
            record.view(store, "results"),
            sorted(files, key=lambda path: (path.name != record.main_artifact, path)),
            *(record.notices, record.finding, record.warnings),
            workspace=Workspace(store.home),
            _record=record,
        )

    @property
    def predictions(self) -> pl.DataFrame:
        """The run's rows of the SQL view, with each one's `text`, `form` and `second_form`."""
        return self.workspace.sql(f"""
            select predictions.*, text, words.form, seconds.form as second_form
            from predictions
            join sentences using (corpus, sentence_id)
            left join words using (corpus, sentence_id, word_id)
            left join (select corpus, sentence_id, word_id as second_word_id, form from words)
                as seconds using (corpus, sentence_id, second_word_id)
            where run_id = '{self.run_id}'
            order by task, layer, seed, corpus, sentence_id, word_id, example_id""")

    def fitted(self, layer: int | None = None, task: str | None = None) -> "Fitted":
        """The probe of a layer; by default, of the one that validation chose."""
        from probes.shared.classifiers.keeping import stored_probe

        return stored_probe(self.workspace.store, self._record, layer, task)

    def apply(self, corpus: Any, **options: Any) -> "Run":
        """Score a corpus, a frame or a list of texts. The options are `probe apply`'s flags."""
        from probes.running.applying.apply import apply_run

        return apply_run(self.workspace, self.run_id, {"corpus": corpus, **options})[0]

    def __repr__(self) -> str:
        return f"<Run {self.run_id}, {self._heading}. {self.finding}".rstrip() + ">"

    def _repr_html_(self) -> str:
        printed = self._record.printed_tables
        tables = [path for path in self.artifacts if path.suffix == ".md"]
        if printed:
            tables = [path for name in printed for path in tables if path.stem == name]
        lines = (self._heading, self.finding)
        return as_html(lines, tables, self.warnings, self.artifacts)

    @property
    def _heading(self) -> str:
        return f"{self.probe}: {self.model} on {self.corpus}"


def runs(workspace: Workspace | None = None) -> pl.DataFrame:
    """A row for each stored run, the oldest first."""
    columns = ("run_id", "name", "probe", "model", "corpus", "finding")
    records = stored_runs(workspace_or_default(workspace).store)
    rows = [[getattr(record, name) for name in columns] for record in records]
    return pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row")


def find_run(store: Store, name: str) -> RunRecord:
    records = stored_runs(store)
    if named := [record for record in records if name in (record.name, record.probe)]:
        return named[-1]
    found = [r for r in records if r.run_id.startswith(name) or r.run_id.endswith(name)]
    if len(found) != 1:
        raise UserError(
            f"{name!r} names {'several runs' if found else 'no run'}. "
            'See their ids: probe sql "select run_id, probe, model, corpus from runs"'
        )
    return found[0]


def workspace_or_default(workspace: Workspace | None) -> Workspace:
    if not isinstance(workspace, Workspace | None):
        raise UserError(f"workspace takes a Workspace, as in Workspace({str(workspace)!r}).")
    return workspace or Workspace()


def as_html(
    lines: Iterable[str], tables: Iterable[Path], warnings: Iterable[str], files: Sequence[Path]
) -> str:
    """For Jupyter: what the terminal shows, from the saved Markdown, and the first figure."""
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    figures = [path for path in files if path.suffix == ".png"][:1]
    parts = [
        *(f"<p><b>{escape(line)}</b></p>" for line in lines if line),
        *(markdown.render(path.read_text("utf-8")) for path in tables),
        *(f"<p>⚠ {escape(warning)}</p>" for warning in warnings),
        *(
            f'<img style="max-height: 30em" alt="{escape(path.stem)}" '
            f'src="data:image/png;base64,{b64encode(path.read_bytes()).decode()}">'
            for path in figures
        ),
    ]
    return "\n".join(parts)
