import polars as pl
import pytest

from features import UserError
from probes.shared.labels.numbers import are_numbers


@pytest.mark.parametrize(
    ("labels", "label_type", "numeric", "told"),
    [
        (["0", "1"], None, False, "only 2 values"),
        (["1.0", "2.0", "3.0"], None, False, "only 3 values"),
        (["0.5", "1.5", "2"], None, True, "regression"),
        (range(11), None, True, "regression"),
        ([f"{n:03}" for n in range(30)], None, False, "codes such as 000"),
        (["neg", "pos", "1"], None, False, ""),
        (["0", "1"], "number", True, ""),
        (range(99), "class", False, ""),
    ],
)
def test_numbers_are_told_from_classes_audibly(labels, label_type, numeric, told):
    decision, notices = are_numbers(pl.Series(list(map(str, labels))), label_type)
    assert decision == numeric and told in "".join(notices) and bool(notices) == bool(told)


@pytest.mark.parametrize("stray", ["NA", "nan", "inf"])
def test_a_stray_among_numbers_is_refused(stray):
    with pytest.raises(UserError, match=f"'{stray}' is not a number"):
        are_numbers(pl.Series(["0.1", "0.2", "0.7", stray]), None)
