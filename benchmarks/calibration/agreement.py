"""`agreement`: a probe and an output head that can score only some of the verbs."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import ndtr

from benchmarks.calibration.classifiers import Task, true_accuracy
from benchmarks.calibration.designs import Case, Draw, design, is_above
from benchmarks.calibration.standins import Planted
from probes.agreement.probe import METRICS, add_output_head
from probes.shared.result import Result


@dataclass(frozen=True)
class Forms(Planted):
    def margins(self, layer: None) -> np.ndarray:
        return self.matrix(layer)


@design(draws=150)
def agreement(case: Case) -> Draw:
    task, signal, result = Task(case, 300), 0.8 * case.effect, Result(METRICS)
    rows = task.dataset.rows.with_columns(example_id="sentence_id")
    task.dataset = replace(task.dataset, rows=rows)
    outcome = task.fit(task.vectors(signal))
    forms = Forms(rows, {None: 1.5 * case.effect + case.noise(task.groups)})
    add_output_head(result, outcome, {"forms": forms.where(pl.col("example_id") % 3 > 0)})
    head, probe = result.row("lm_accuracy"), result.row("accuracy_beside_head", 0)
    intervals = {
        "the output head": (head, ndtr(1.5 * case.effect)),
        "the probe beside it": (probe, true_accuracy(outcome.layers[0].fitted, signal)),
    }
    return Draw(intervals, is_above(probe, 0.5))
