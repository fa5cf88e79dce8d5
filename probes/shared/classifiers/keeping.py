"""A run's fitted probes in its folder: one for each task and layer."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl

from features import UserError
from features.corpora.splits import SPLITS
from features.corpora.tables import EXAMPLES
from features.messages import ranges
from features.store.layout import Store
from features.store.runs import RunRecord
from probes.shared.classifiers.fitted import Fitted
from probes.shared.folds import Fold
from probes.shared.labels.dataset import Dataset

FOLDER = "probes"


def weight_rows(fitted: Fitted) -> pl.DataFrame:
    """For the view `probe_weights`: a row for each class, or one for a regression."""
    weights, biases = np.atleast_2d(fitted.direction), np.atleast_1d(fitted.bias)
    if len(fitted.classes) == 2:
        weights, biases = np.vstack([-weights, weights]), np.concatenate([-biases, biases])
    about = {name: fitted.reads.get(name) for name in ("task", "feature_set", "site", "unit")}
    return pl.DataFrame(
        {
            "label": pl.Series(fitted.classes or [None], dtype=pl.String),
            "weights": pl.Series(weights).cast(pl.List(pl.Float32)),
            "bias": biases,
        }
    ).with_columns(
        layer=pl.lit(fitted.reads.get("layer"), pl.Int32),
        **{name: pl.lit(value, pl.String) for name, value in about.items()},
    )


def splits_file(task: str | None = None) -> str:
    """The artifact that says which rows trained, tuned and tested the probes that a run keeps."""
    return f"splits_{task}.parquet" if task else "splits.parquet"


def splits_of(dataset: Dataset, fold: Fold) -> bytes:
    split = np.select([fold.train, fold.dev, fold.test], SPLITS, "")
    rows = dataset.rows.select(*EXAMPLES, "test_corpus").with_columns(split=split)
    rows.filter(split != "").write_parquet(file := BytesIO())
    return file.getvalue()


def write_probes(probes: Sequence[bytes], run_folder: Path) -> None:
    """They are numbered, since a task's name need not suit a file. Each file says what it is."""
    for number, content in enumerate(probes, 1):
        (run_folder / FOLDER).mkdir(exist_ok=True)
        (run_folder / FOLDER / f"{number:03}.safetensors").write_bytes(content)


def stored_probe(store: Store, record: RunRecord, layer: int | None, task: str | None) -> Fitted:
    """By default that of the layer which validation chose."""
    probes = list(map(Fitted.load, sorted(record.folder(store).glob(f"{FOLDER}/*.safetensors"))))
    if not probes:
        raise UserError(
            f"The run {record.run_id} ({record.probe}) keeps no fitted probes. Runs of classify, "
            "agreement and senteval do: run one of those again."
        )
    tasks = list(dict.fromkeys(fitted.reads["task"] for fitted in probes))
    if task not in tasks and (task or len(tasks) > 1):
        raise UserError(f"Choose a --task of the run {record.run_id}: {', '.join(tasks)}.")
    task = task or tasks[0]
    by_layer = {fitted.reads["layer"]: fitted for fitted in probes if fitted.reads["task"] == task}
    if layer is None:
        best = record.view(store, "results").filter(metric="best_layer")
        return by_layer[(best.filter(task=task) if "task" in best else best)["value"][0]]
    if None in by_layer:
        raise UserError(f"The run {record.run_id} read the pooler, which has no layers.")
    depth = next(iter(by_layer.values())).reads["depth"]
    if (wanted := layer + depth + 1 if layer < 0 else layer) not in by_layer:
        raise UserError(
            f"The run {record.run_id} has probes of the layers {ranges(list(by_layer))}, "
            f"not of layer {wanted}."
        )
    return by_layer[wanted]
