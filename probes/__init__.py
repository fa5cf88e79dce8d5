"""Experiments on stored activations. The names in `__all__` are public; submodules are private."""

from typing import TYPE_CHECKING

from features.lazy import lazy_attributes

if TYPE_CHECKING:
    from features.options import option
    from features.store.needs import Need
    from features.study import Study
    from probes.fitting.fitted import Fitted
    from probes.framework.probe import Probe
    from probes.framework.result import Result
    from probes.framework.running import Run, run

__all__ = ["Fitted", "Need", "Probe", "Result", "Run", "Study", "option", "run"]

if not TYPE_CHECKING:
    __getattr__ = lazy_attributes(
        __name__,
        Fitted="probes.fitting.fitted",
        Need="features.store.needs",
        Probe="probes.framework.probe",
        Result="probes.framework.result",
        Run="probes.framework.running",
        Study="features.study",
        option="features.options",
        run="probes.framework.running",
    )
