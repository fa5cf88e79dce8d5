"""Finding each experiment's corpus: in a folder, in the store, or at its publisher."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from features import Corpus, UserError
from features.corpora.fetch import fetch
from features.corpora.options import ReadOptions
from features.corpora.reading import corpora_in, corpus_files
from features.messages import tell
from features.store.corpus import SAMPLE
from features.store.corpus_versions import corpus_entries
from features.store.importing import add_corpus, import_files, open_corpus
from features.store.layout import Store


@dataclass(frozen=True)
class PaperCorpus:
    """A paper's corpus, and what may stand in for it."""

    title: str
    download: str  # its name in `probe data fetch`
    formats: tuple[str, ...]  # the paper's first, then the substitutes'
    sentences: range  # how many the paper's has
    substitute_download: str | None = None

    def has_format_of(self, corpus: Corpus) -> bool:
        return corpus.format == self.formats[0]

    def is_met_by(self, corpus: Corpus) -> bool:
        return self.has_format_of(corpus) and corpus.select_sentences().height in self.sentences


CONLL2000 = PaperCorpus(
    "the CoNLL-2000 training chunks", "conll2000", ("conll2000", "trees"), range(8936, 8937)
)
SENTEVAL = PaperCorpus(
    "SentEval's probing tasks",
    "senteval",
    ("senteval", "xprobe", "trees", "conllu"),
    range(100_000, 1_200_001),
)
LINZEN = PaperCorpus(
    "Linzen et al.'s Wikipedia sentences",
    "linzen",
    ("linzen", "gulordava", "goldberg", "conllu"),
    range(1_000_000, 2_000_000),
    "gulordava",
)
SNLI = PaperCorpus(
    "SNLI's premises, with its training split", "snli", ("snli", "trees"), range(100_000, 200_000)
)
# With or without the test split, which the paper does not use.
GUM = PaperCorpus("UD English GUM r2.8", "gum", ("conllu",), range(6507, 7403, 895))


@dataclass(frozen=True)
class CorpusFinder:
    """The corpora in `folder`; with no folder, those that are stored or can be fetched."""

    store: Store
    folder: str | None

    def __post_init__(self) -> None:
        if self.folder not in (None, SAMPLE) and not Path(str(self.folder)).expanduser().is_dir():
            raise UserError(
                f"--data takes a folder, or {SAMPLE}; there is no folder {self.folder}."
            )

    def find(self, wanted: PaperCorpus) -> Corpus:
        if self.folder == SAMPLE:
            return open_corpus(self.store, SAMPLE, ReadOptions())
        if self.folder is None:
            return self._fetched(wanted)
        for name in wanted.formats:
            if corpus := self.in_folder(name, wanted.download):
                return corpus
        raise UserError(
            f"{self.folder} does not hold {wanted.title}, nor other files of the formats "
            f"{', '.join(wanted.formats)}. Get it with `probe data fetch {wanted.download}`."
        )

    def in_folder(self, format: str, hint: str = "") -> Corpus | None:
        """Of several corpora in one format: one whose path has the hint, and then the largest."""
        found = {folder: files for (kind, folder), files in self._groups.items() if kind == format}
        if not found:
            return None

        def preference(folder: Path) -> tuple[bool, int]:
            files = found[folder]
            return hint in str(files[0]).lower(), sum(file.stat().st_size for file in files)

        files = found[folder := max(found, key=preference)]
        if format == "conll2000":  # the paper draws from the training file alone
            files = [file for file in files if "train" in file.name] or files
        whole = set(corpus_files([folder])) == set(files)  # then it takes the folder's name
        return import_files(self.store, [folder] if whole else files, ReadOptions())

    @cached_property
    def _groups(self) -> dict[tuple[str, Path], list[Path]]:
        if self.folder in (None, SAMPLE):
            return {}
        return corpora_in(Path(str(self.folder)).expanduser())

    def _fetched(self, wanted: PaperCorpus) -> Corpus:
        try:
            return self._download(wanted.download)
        except UserError as error:
            if wanted.substitute_download is None:
                raise
            tell(str(error), level="status")
            return self._download(wanted.substitute_download)

    def _download(self, name: str) -> Corpus:
        if name in corpus_entries(self.store):
            return open_corpus(self.store, name, ReadOptions())
        return add_corpus(self.store, name, fetch(name, self.store.downloads / name), ReadOptions())
