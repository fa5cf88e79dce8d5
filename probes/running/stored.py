"""A finished run, as the store holds it, and which of its metric rows are its answer."""

from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from features import UserError, Workspace
from features.store.layout import Store
from features.store.runs import RunRecord
from probes.shared.metrics import BEST, BEST_LAYER, METRIC_COLUMNS, Metric, Row


class StoredRun:
    def __init__(self, store: Store, record: RunRecord) -> None:
        self.workspace, self.store, self.record = Workspace(store.home), store, record
        self.run_id, self.probe = record.run_id, record.probe
        self.model, self.corpus = record.model, record.corpus
        self.finding, self.notices, self.warnings = record.finding, record.notices, record.warnings
        self.declared = {name: Metric.read(fields) for name, fields in record.declared.items()}

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """metric, layer, the slices, value, low, high, n."""
        return self.record.view(self.store, "results")

    @property
    def predictions(self) -> pl.DataFrame:
        """The run's rows of the SQL view, with each one's `text`, `form` and `second_form`."""
        return self.workspace.sql(f"""
            select predictions.*, text, words.form, seconds.form as second_form
            from predictions
            left join sentences using (corpus, sentence_id)
            left join words using (corpus, sentence_id, word_id)
            left join (select corpus, sentence_id, word_id as second_word_id, form from words)
                as seconds using (corpus, sentence_id, second_word_id)
            where run_id = '{self.run_id}'
            order by task, layer, seed, corpus, sentence_id, word_id, example_id""")

    @cached_property
    def item_scores(self) -> pl.DataFrame:
        return self.record.item_scores(self.store)

    @cached_property
    def artifacts(self) -> list[Path]:
        return artifacts_in(self.record.folder(self.store) / "artifacts", self.record.main_artifact)

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The metric rows, with the test corpus as a slice only if there are several."""
        rows = self.metrics
        if "test_corpus" in rows and rows["test_corpus"].drop_nulls().n_unique() == 1:
            return rows.drop("test_corpus")
        return rows

    @cached_property
    def main_metric(self) -> str:
        """The one that the finding rests on; but if that has no layer curve, the first that has."""
        by_layer = self.rows.drop_nulls("layer")["metric"]
        named: str = self.record.score.get("metric", "").removeprefix(BEST)
        return named if named in by_layer or by_layer.is_empty() else by_layer[0]

    def main_curves(self) -> list[dict[str, Any]]:
        """A row of each curve of the main metric, that of the finding first."""
        rows = self.rows.drop_nulls("layer").filter(metric=self.main_metric)
        slices, score = slice_names(rows), self.record.score
        own = {name: score[name] for name in slices if name in score}
        curves = pl.concat([widest(rows.filter(**own) if own else rows), widest(rows)])
        return curves.unique(["metric", *slices], keep="first", maintain_order=True).to_dicts()

    def reported(self) -> list[dict[str, Any]]:
        """The row that the finding rests on, or else each task's best, with the layer it is of."""
        plain, score = self.rows.filter(pl.col("layer").is_null()), self.record.score
        rows = [score] if score else widest(plain.filter(metric=BEST + self.main_metric)).to_dicts()
        return [
            row | {"layer": self.best_layer(row)} if row["metric"].startswith(BEST) else row
            for row in rows
        ]

    def best_layer(self, row: Row) -> int | None:
        """The layer that validation chose for a row's slice, such as its task."""
        chosen = self.rows.filter(metric=BEST_LAYER)
        for each in chosen.to_dicts():
            if all(each[name] in (None, row.get(name)) for name in slice_names(chosen)):
                return int(each["value"])
        return None

    def scores(self) -> list[dict[str, Any]]:
        """Rows without a layer, for a table of runs. MLflow would show a curve's last point."""
        plain, score = self.rows.filter(pl.col("layer").is_null()), self.record.score
        layer = widest(plain.filter(metric=BEST_LAYER))
        rows = widest(plain.filter(metric=f"{BEST}{self.main_metric}")).to_dicts()
        if score and not score["metric"].startswith(BEST):
            if score["layer"] is None:
                rows.insert(0, {name: score[name] for name in score if name in self.rows})
            elif not rows:
                rows = [
                    {"metric": f"score_{score['metric']}", "layer": None, "value": score["value"]}
                ]
                if layer.is_empty():
                    rows.append({"metric": "score_layer", "layer": None, "value": score["layer"]})
        return [*rows, *layer.to_dicts()] if layer.height == 1 else rows


def workspace_or_default(workspace: Workspace | None) -> Workspace:
    if not isinstance(workspace, Workspace | None):
        raise UserError(f"workspace takes a Workspace, as in Workspace({str(workspace)!r}).")
    return workspace or Workspace()


def artifacts_in(folder: Path, main: str | None) -> list[Path]:
    """The main one first."""
    return sorted(folder.glob("*"), key=lambda path: (path.name != main, path))


def slice_names(rows: pl.DataFrame) -> list[str]:
    return [name for name in rows.columns if name not in (*METRIC_COLUMNS, "run")]


def widest(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that cover everything or, where there are none, those with the fewest slices."""
    given = (pl.col(name).is_not_null() for name in slice_names(rows))
    depth = pl.sum_horizontal(pl.lit(0), *given)
    return rows.filter(depth == depth.min()) if rows.height else rows
