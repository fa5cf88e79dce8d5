"""The folder that holds a store, as Python programs and the command line use it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from features.corpora.options import ReadOptions
from features.messages import tell
from features.options import checked
from features.settings import Settings
from features.store.layout import Store
from features.store.migrations import migrate

if TYPE_CHECKING:
    import duckdb
    import polars as pl

    from features.extraction.requests import Pooling, Site, Unit, Variant
    from features.store.corpus import Corpus
    from features.vectors.reading import Vectors


class Workspace:
    """A folder with `store/` and `mlruns/`: `path`, or else PROBE_HOME, or else the current one."""

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = Path(path or os.environ.get("PROBE_HOME") or ".").expanduser().resolve()
        self.store = Store(self.path)
        migrate(self.store)

    def __repr__(self) -> str:
        return f"Workspace({str(self.path)!r})"

    def add_corpus(self, name: str, *paths: Any, **read_options: Any) -> "Corpus":
        """Read files, folders, a Polars or pandas frame, or a list of texts as the corpus `name`.

        The options are `probe data add`'s flags.
        """
        from features.store.from_memory import as_file
        from features.store.importing import add_corpus

        files = [as_file(self.store, path) for path in paths]
        corpus = add_corpus(self.store, name, files, ReadOptions(**read_options))
        for note in corpus.notes():
            tell(note, level="status")
        return corpus

    def corpus(
        self, name_or_path: "str | Path | Corpus" = "sample", **read_options: Any
    ) -> "Corpus":
        """A stored corpus by name, or a file or folder, which is read if it is new or changed."""
        from features.store.importing import open_corpus

        return open_corpus(self.store, str(name_or_path), ReadOptions(**read_options))

    def vectors(
        self,
        *,
        site: "Site" = "hidden",
        unit: "Unit | None" = None,
        task: str | None = None,
        pooling: "Pooling | None" = None,
        variant: "Variant" = "standard",
        untrained: bool = False,
        **settings: Any,
    ) -> "Vectors":
        """Vectors for a corpus, or for one task's examples, after building those that are missing.

        `settings` are the shared flags: `corpus`, `model`, `layer`, `limit`, `device` and so on.
        """
        from features.building.provide import provide
        from features.study import Study
        from features.vectors.notices import notices_of
        from features.whole_corpus import whole_corpus_need

        study = Study(self.store, Settings(**settings))
        untrained = checked("untrained", untrained, bool)
        need = whole_corpus_need(
            study, site, unit, task=task, pooling=pooling, variant=variant, untrained=untrained
        )
        (vectors,) = provide(self.store, [need], study.device)
        study.tell(*notices_of(vectors))
        return vectors

    def connect(self) -> "duckdb.DuckDBPyConnection":
        """An in-memory DuckDB connection with every view, over what is stored at this moment."""
        from features.query.catalogue import connect

        return connect(self.store)

    def sql(self, query: str) -> "pl.DataFrame":
        """The result of one read-only query."""
        from features.query.queries import run_query

        return run_query(self.store, query)
