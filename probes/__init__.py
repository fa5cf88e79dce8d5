"""Experiments on stored activations. The names in `__all__` are public; submodules are private."""

from typing import TYPE_CHECKING

from features.lazy import lazy_attributes

if TYPE_CHECKING:
    from features.options import option
    from features.study import Study
    from features.vectors.edits import Edit
    from features.vectors.needs import Need
    from probes.comparison.report import compare
    from probes.generation.generating import generate
    from probes.running.api import Run, run, runs
    from probes.shared.classifiers.fitted import Fitted
    from probes.shared.contract import Probe
    from probes.shared.result import Result

__all__ = [
    "Edit",
    "Fitted",
    "Need",
    "Probe",
    "Result",
    "Run",
    "Study",
    "compare",
    "generate",
    "option",
    "run",
    "runs",
]

if not TYPE_CHECKING:
    __getattr__ = lazy_attributes(
        __name__,
        Edit="features.vectors.edits",
        Fitted="probes.shared.classifiers.fitted",
        Need="features.vectors.needs",
        Probe="probes.shared.contract",
        Result="probes.shared.result",
        Run="probes.running.api",
        Study="features.study",
        compare="probes.comparison.report",
        generate="probes.generation.generating",
        option="features.options",
        run="probes.running.api",
        runs="probes.running.api",
    )
