"""The table and charts that an experiment opens on.

MLflow keeps such a view in a tag of the experiment, in a form that it does not document. The
browser test tells when that form has changed.
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from features.store.layout import Store
from features.store.runs import RunRecord
from probes.running.differences import comparable_parameters, differing
from probes.running.headline import main_curves, scores
from probes.running.tracking.describing import logged_results, metric_key

if TYPE_CHECKING:
    from mlflow import MlflowClient

_VIEW = "layerprobe"
_MOST_OPTIONS, _MOST_SCORES, _MOST_CURVES = 8, 11, 12
_LONGEST_TAG = 5000


def prepare_view(
    client: "MlflowClient", store: Store, experiment_id: str, records: Sequence[RunRecord]
) -> str:
    """Fit the view to the experiment's runs, given newest first. Returns its place in the pages."""
    score_keys: dict[str, None] = {}
    curve_keys: dict[str, None] = {}
    for record in records:
        results = logged_results(store, record)
        score_keys |= dict.fromkeys(map(metric_key, scores(record, results)))
        curve_keys |= dict.fromkeys(map(metric_key, main_curves(record, results).to_dicts()))
    options = [
        name
        for name in differing(comparable_parameters(records))
        if name not in ("probe", "model", "corpus")
    ]
    if any(record.parent for record in records):  # a paper's experiments differ in everything
        options = []
    columns = [
        *(f"params.`{name}`" for name in ("model", "corpus")),
        *(f"metrics.`{key}`" for key in list(score_keys)[:_MOST_SCORES]),
        *(f"params.`{name}`" for name in options[:_MOST_OPTIONS]),
        *dict.fromkeys(f"tags.`{key}`" for record in records for key in record.tags),
    ]
    curves = list(curve_keys)[:_MOST_CURVES]
    while len(view := json.dumps(_view(columns, curves))) > _LONGEST_TAG:
        (curves if len(curves) > 1 else columns).pop()
    client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{_VIEW}", view)
    query = f"workflowType=machine_learning&viewStateShareKey={_VIEW}"
    return f"experiments/{experiment_id}/runs?{query}"


def _view(columns: list[str], curves: list[str]) -> dict[str, Any]:
    charts = [
        {
            **{"uuid": f"curve-{number}", "type": "LINE", "metricSectionId": "main"},
            **{"metricKey": key, "xAxisKey": "step"},
            **{"scaleType": "linear", "lineSmoothness": 0, "displayPoints": True},
        }
        for number, key in enumerate(curves)
    ]
    main = {"uuid": "main", "name": "By layer (step)", "display": True}
    return {
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": {"params.`model`": 240}
        | {name: 8 * len(name) - 40 for name in columns if name.startswith("metrics")},
        "compareRunCharts": charts,
        "compareRunSections": [
            main | {"columns": min(len(charts), 3) or 1, "cardHeight": 380},
            {"uuid": "rest", "name": "Model metrics", "display": False},
        ],
        "isAccordionReordered": True,  # or else the sections are sorted by name
    }
