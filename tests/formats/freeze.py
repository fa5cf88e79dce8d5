"""Save a small workspace in today's format, when that is new: python -m tests.formats.freeze"""

import contextlib
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import probes
from features import Workspace
from features.store.files import FORMAT_VERSION
from tests.stores import write_pairs, write_text
from tests.tiny_models import tiny_bert

VIEWS = (
    *("sentences", "words", "examples", "left_out", "feature_sets", "activations"),
    *("runs", "results", "predictions"),
)
KINDS = [
    ("hidden", "word"),
    ("hidden", "subword"),
    ("ff", "mean"),
    ("pooler", "cls"),
    ("attention", "word"),
]


def freeze(archive):
    tiny_bert("model", layers=2, dim=8, heads=2)
    workspace = Workspace(".")
    write_pairs(Path("pairs.tsv"), sentences=90)
    with Path("pairs.tsv").open("a") as pairs:
        pairs.write("a malformed row\n")
    workspace.add_corpus("pairs", "pairs.tsv")
    workspace.add_corpus("lines", write_text(Path("lines.txt"), sentences=6))
    for site, unit in KINDS:
        workspace.vectors(model="model", corpus="lines", site=site, unit=unit, limit=4)
    workspace.vectors(model="model", corpus="lines", untrained=True, storage="float16")
    probes.run("agreement", workspace=workspace, model="model", corpus="pairs")

    Path("expected").mkdir()
    for view in VIEWS:
        workspace.sql(f"from {view}").write_parquet(f"expected/{view}.parquet")
    shutil.rmtree("store/.locks")
    shutil.make_archive(str(archive.with_suffix("")), "zip")


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}.zip")
    if target.exists():
        raise SystemExit(f"{target.name} exists, and must never change.")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        freeze(target)
