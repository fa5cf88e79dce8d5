"""Save a small workspace in today's format, when that is new: python -m tests.formats.freeze"""

import contextlib
import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import probes
from features import Workspace
from features.corpora.sample.contrasts import sample_contrasts
from features.store.files import FORMAT_VERSION
from tests.stores import write_pairs, write_text
from tests.tiny_models import tiny_bert, tiny_gpt2, tiny_instruct

KINDS = [
    ("hidden", "word"),
    ("hidden", "subword"),
    ("ff", "mean"),
    ("pooler", "cls"),
    ("attention", "word"),
    ("head", "word"),
    ("neuron", "mean"),
]
# Between them they store another label of one table, a prompt, probes, scores, edited vectors,
# attributions, a monitor, and a model's own replies.
RUNS = [
    ("classify", {"model": "model", "corpus": "table.csv"}),
    ("classify", {"model": "decoder", "corpus": "table.csv", "label_column": "length"}),
    ("classify", {"model": "decoder", "corpus": "table.csv", "template": "see {text} now"}),
    ("pairs", {"model": "model", "corpus": "pairs", "limit": 6}),
    ("surprisal", {"model": "decoder", "corpus": "lines"}),
    ("erase", {"model": "decoder", "corpus": "pairs", "layer": 1, "test_limit": 8}),
    ("patch", {"model": "decoder", "corpus": "contrasts.csv", "layer": 1}),
    ("patch", {"model": "decoder", "corpus": "contrasts.csv", "site": "head"}),
    ("steer", {"model": "decoder", "corpus": "contrasts.csv", "layer": 1, "strength": "1"}),
    (
        "classify",
        {
            "model": "decoder",
            "corpus": "table.csv",
            "unit": "subword",
            "positive": "yes",
            "fpr": 0.4,
        },
    ),
    ("surprisal", {"model": "instruct", "corpus": "replies"}),
]


def write_files():
    write_pairs(Path("pairs.tsv"), sentences=90)
    with Path("pairs.tsv").open("a") as pairs:
        pairs.write("a malformed row\n")
    write_text(Path("lines.txt"), sentences=6)
    texts = pl.Series("text", write_text(Path("table.csv"), 80, seed=1).read_text().splitlines())
    lengths = ["long" if len(text) > 28 else "short" for text in texts]
    labels = ["yes" if "the" in text or "cat" in text else "no" for text in texts]
    pl.DataFrame({"text": texts, "label": labels, "length": lengths}).write_csv("table.csv")
    pl.DataFrame(sample_contrasts()).head(40).write_csv("contrasts.csv")


def freeze(archive):
    tiny_bert("model", layers=2, dim=8, heads=2)
    tiny_gpt2("decoder", layers=2, dim=8, heads=2)
    tiny_instruct("instruct")
    write_files()
    workspace = Workspace(".")
    workspace.add_corpus("pairs", "pairs.tsv")
    workspace.add_corpus("lines", "lines.txt")
    for site, unit in KINDS:
        workspace.vectors(model="model", corpus="lines", site=site, unit=unit, limit=4)
    workspace.vectors(model="model", corpus="lines", untrained=True, storage="float16")
    asked = {"model": "instruct", "corpus": "lines", "chat": True, "max_new_tokens": 4}
    probes.generate(workspace=workspace, name="replies", **asked)
    probes.run("agreement", workspace=workspace, model="model", corpus="pairs")
    runs = {
        probes.run(name, workspace=workspace, **options).run_id: (name, options)
        for name, options in RUNS
    }
    Path("runs.json").write_text(json.dumps(runs, indent=1))

    Path("expected").mkdir()
    for view in workspace.sql("show tables")["name"]:
        if (rows := workspace.sql(f"from {view}")).height:
            rows.write_parquet(f"expected/{view}.parquet")
    shutil.rmtree("store/.locks")
    shutil.make_archive(str(archive.with_suffix("")), "zip")


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}.zip")
    if target.exists():
        raise SystemExit(f"{target.name} exists, and must never change.")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        freeze(target)
