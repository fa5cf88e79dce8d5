"""The contract of a probe."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from features import Vectors
from features.options import Options, names_of
from features.settings import Settings
from features.study import Study
from features.vectors.needs import Need
from probes.shared.result import Result

# The shared options that play a part in every probe.
_ALWAYS = (
    *("corpus", "corpus_format", "encoding", "strict", "limit"),
    *("model", "tokenizer", "trust_remote_code", "precision", "device", "layer"),
    *("feed", "template", "chat", "turn", "system", "chat_template_kwargs", "bos", "long"),
)
# Those that come together, for a probe's `shared_options`.
TABLES = ("text_column", "pair_column", "join_by", "sheet", "header", "quoting")
LABELS = ("label_column", "split_column", "group_column", "grouping")
TARGETS = ("target_column", "span_columns", "second_target_column", "second_span_columns")


@dataclass(frozen=True, kw_only=True)
class Probe(Options, ABC):
    """An experiment. Its fields, made with `option`, are its flags; its docstring is its help.

    A probe never loads a model, prints or calls MLflow.
    """

    # What to run it on instead of the synthetic sample, for the notice that says so.
    real_corpus: ClassVar[str] = "a corpus of your own (--corpus PATH)"
    # The shared options that play a part in it, beside those that always do. Its help shows these.
    shared_options: ClassVar[Collection[str]] = names_of(Settings)

    @abstractmethod
    def needs(self, study: Study) -> dict[str, Need]:
        """The vectors that the experiment reads, by names of its own choosing.

        The run is filed under the first need's corpus.
        """

    @abstractmethod
    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        """Turn the vectors, under the same names, into a result."""

    def count_fits(self, study: Study, layers: int) -> int:
        """For the cost that is shown beforehand. `layers` counts those of the first need."""
        return 0

    def output_file(self) -> Path | None:
        """Where the user wants the rows of `Result.output`."""
        return None

    @classmethod
    def unused_options(cls) -> list[str]:
        """The shared options that play no part in it."""
        return [name for name in names_of(Settings) if name not in (*_ALWAYS, *cls.shared_options)]
