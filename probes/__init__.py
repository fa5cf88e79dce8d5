"""Experiments on stored activations. The names in `__all__` are public; submodules are private."""

from typing import TYPE_CHECKING

from features.lazy import lazy_attributes

if TYPE_CHECKING:
    from features.options import option
    from features.study import Study
    from features.vectors.needs import Need
    from probes.running.execute import Run, run
    from probes.shared.classifiers.fitted import Fitted
    from probes.shared.contract import Probe
    from probes.shared.result import Result

__all__ = ["Fitted", "Need", "Probe", "Result", "Run", "Study", "option", "run"]

if not TYPE_CHECKING:
    __getattr__ = lazy_attributes(
        __name__,
        Fitted="probes.shared.classifiers.fitted",
        Need="features.vectors.needs",
        Probe="probes.shared.contract",
        Result="probes.shared.result",
        Run="probes.running.execute",
        Study="features.study",
        option="features.options",
        run="probes.running.execute",
    )
