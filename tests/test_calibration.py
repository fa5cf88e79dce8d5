"""A quick part of `make benchmark ARGS=calibration`. With so few draws, only gross faults show."""

import numpy as np
import pytest

from benchmarks.calibration import every_design
from benchmarks.calibration.designs import measure

pytestmark = pytest.mark.slow

DRAWS = 3


@pytest.fixture(scope="module")
def tallies():
    return {name: measure(design, DRAWS) for name, design in every_design().items()}


def test_intervals_cover(tallies):
    by_row = {
        name: shares
        for name, cases in tallies.items()
        if (shares := [share for case in cases for share in case.coverage.values()])
    }
    assert np.mean(np.concatenate(list(by_row.values()))) >= 0.9
    assert [name for name, shares in by_row.items() if np.mean(shares) < 0.7] == []


def test_findings_claim_effects_and_not_noise(tallies):
    judged = [each for cases in tallies.values() for each in cases if each.claims is not None]
    assert np.mean([each.claims for each in judged if not each.case.effect]) <= 0.1
    assert np.mean([each.claims for each in judged if each.case.effect]) >= 0.5
