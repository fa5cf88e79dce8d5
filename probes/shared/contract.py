"""The contract of a probe."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from features.options import Options
from features.study import Study
from features.vectors.needs import Need
from features.vectors.reading import Vectors
from probes.shared.result import Result


@dataclass(frozen=True, kw_only=True)
class Probe(Options, ABC):
    """An experiment. Its fields, made with `option`, are its flags; its docstring is its help.

    A probe never loads a model, prints or calls MLflow.
    """

    # What to run it on instead of the synthetic sample, for the notice that says so.
    real_corpus: ClassVar[str] = "a corpus of your own (--corpus PATH)"

    @abstractmethod
    def needs(self, study: Study) -> dict[str, Need]:
        """The vectors that the experiment reads, by names of its own choosing.

        The run is filed under the first need's corpus.
        """

    @abstractmethod
    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        """Turn the vectors, under the same names, into a result."""

    def recorded_options(self) -> dict[str, Any]:
        """As the view `runs` shows them."""
        return asdict(self)
