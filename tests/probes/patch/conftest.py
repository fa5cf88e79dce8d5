from itertools import product

import polars as pl
import pytest

from tests.planting import computed
from tests.tiny_models import tiny_gpt2
from tests.wired_model import wired_gpt2

COLUMNS = ["text", "contrast", "answer", "contrast_answer"]
PLACES = [
    f"{link} {noun}" for link in ("near", "under", "by", "with") for noun in ("us", "me", "it")
]
NUMBER = [
    (f"so {noun}{own} {place}", f"so {noun}{other} {place}", *answers)
    for noun, place in product(("cat", "dog", "boy", "girl"), PLACES)
    for own, other, answers in [
        [("", "s", ("is", "are")), ("s", "", ("are", "is"))][len(place) % 2]
    ]
]


@pytest.fixture(scope="session")
def gpt2(tmp_path_factory):
    return str(tiny_gpt2(tmp_path_factory.mktemp("models") / "gpt2"))


@pytest.fixture(scope="session")
def wired(tmp_path_factory):
    return wired_gpt2(tmp_path_factory.mktemp("models") / "wired")


@pytest.fixture
def patch(workspace, tmp_path):
    def run(rows, model, columns=COLUMNS, **options):
        pl.DataFrame(rows, columns, orient="row").write_csv(tmp_path / "items.csv")
        return computed(workspace, "patch", corpus=tmp_path / "items.csv", model=model, **options)

    return run
