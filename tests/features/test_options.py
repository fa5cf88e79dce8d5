"""Options as Python programs give them."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
import pytest

import probes
from features import UserError
from features.corpora.options import ReadOptions
from features.settings import BuildOptions, Settings
from probes import Probe, option
from probes.reproduction.options import ReproduceOptions
from probes.running.registry import built_in_probes, find_probe


@dataclass(frozen=True, kw_only=True)
class Mine(Probe):
    needs = run = None
    count: int = option(1, "", minimum=0)
    rate: float = option(0.5, "")
    switch: bool = option(False, "")
    word: str | None = option(None, "")
    words: tuple[str, ...] = option((), "")
    most: int | None = option(None, "", minimum=1)
    side: Literal["left", "right"] | None = option(None, "")


@pytest.mark.parametrize(
    ("name", "given", "taken"),
    [
        ("count", np.int64(3), 3),
        *(("rate", given, 0.25) for given in (np.float32(0.25), np.float64(0.25))),
        ("rate", 2, 2.0),
        ("switch", np.True_, True),
        *(("word", given, "6") for given in (6, np.int32(6), Path("6"), np.str_("6"))),
        *(("words", given, ("a", "1")) for given in ("a, 1", ["a", 1], ("a,1",))),
        ("most", 1, 1),
        ("side", "left", "left"),
    ],
)
def test_a_value_that_leaves_no_doubt_is_taken(name, given, taken):
    value = getattr(Mine(**{name: given}), name)
    assert (value, type(value)) == (taken, type(taken))


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *(("count", given) for given in ("100", 3.0, True, None, [1], np.nan, np.inf)),
        *(("switch", given) for given in ("false", "", 1, None, [], np.ones(2))),
        *(("rate", given) for given in ("0.5", True)),
        *(("word", given) for given in (True, ["a"], b"a", 1.5)),
        ("words", None),
    ],
)
def test_a_value_of_another_type_is_refused_by_name(name, given):
    with pytest.raises(UserError, match=f"The option {name} takes"):
        Mine(**{name: given})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"count": -1}, "--count must be at least 0; got -1."),
        ({"most": 0}, "--most must be at least 1; got 0."),
        ({"side": "up"}, "--side takes 'left' or 'right'; got 'up'."),
    ],
)
def test_a_value_out_of_range_is_refused_by_its_flag(given, message):
    with pytest.raises(UserError) as error:
        Mine(**given)
    assert str(error.value) == message


def test_a_comma_in_a_files_name_does_not_split_it(tmp_path):
    (file := tmp_path / "a, b.csv").touch()
    assert Mine(words=[file, "c,d"]).words == (str(file), "c", "d")


@pytest.mark.parametrize(
    "kind", [ReadOptions, Settings, BuildOptions, ReproduceOptions, *built_in_probes()]
)
def test_every_options_class_checks_its_switches_and_numbers(kind):
    kind = find_probe(kind) if isinstance(kind, str) else kind
    wrong = {bool: "false", int: "100"}
    for each in fields(kind):
        if given := wrong.get(type(each.default)):
            with pytest.raises(UserError, match=f"option {each.name} takes"):
                kind(**{each.name: given})


@pytest.mark.slow
@pytest.mark.parametrize("layer", [2, np.int64(2), [2], range(2, 3), np.array([2]), "2"])
def test_a_layer_is_a_number_or_numbers_and_a_model_may_be_a_path(workspace, bert, layer):
    vectors = workspace.vectors(model=Path(bert), layer=layer, limit=np.int64(3))
    assert (vectors.layers, vectors.rows.height) == ((2,), 3)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda w: probes.run("agreement", layers=8), "no option layers.*layer,"),
        (lambda w: probes.run("agreement", limit="100"), "limit takes a whole number"),
        (lambda w: probes.run("agreement", workspace="here"), "takes a Workspace"),
        (lambda w: probes.run("classify", corpus=pl.DataFrame({"text": ["a"]})), "add_corpus"),
        (lambda w: w.vectors(corpus=["a text", "another"]), "add_corpus"),
        (lambda w: w.vectors(layers=8), "no option layers.*layer,"),
        (lambda w: w.vectors(trust_remote_code="false"), "trust_remote_code takes True"),
        (lambda w: w.vectors(untrained="false"), "untrained takes True"),
        (lambda w: w.corpus("sample", strict="no"), "strict takes True"),
        (lambda w: w.corpus("sample", column="text"), "no option column.*text_column"),
        (lambda w: w.add_corpus("a", "a.csv", format="table"), "no option format.*corpus_format"),
    ],
)
def test_the_public_functions_name_a_wrong_option(workspace, call, named):
    with pytest.raises(UserError, match=named):
        call(workspace)
