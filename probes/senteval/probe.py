"""Ten sentence tasks: classify surface, syntactic and semantic facts from each layer.

Jawahar et al. (2019), section 4, on the probing tasks of Conneau et al. (2018).
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import polars as pl

from features import UserError, Vectors
from features.corpora.splits import fraction
from features.extraction.requests import Unit
from probes import Need, Result, Study, option
from probes.senteval.report import Heading, add_report
from probes.shared.classifiers.activations import needs_of
from probes.shared.classifiers.classifying import ClassifyingProbe
from probes.shared.contract import LABELS, TABLES
from probes.shared.labels.dataset import Dataset, once_per_study

T = TypeVar("T")

TASKS = {
    "sentence_length": Heading("SentLen", "surface"),
    "word_content": Heading("WC", "surface"),
    "tree_depth": Heading("TreeDepth", "syntactic"),
    "top_constituents": Heading("TopConst", "syntactic"),
    "bigram_shift": Heading("BShift", "syntactic"),
    "past_present": Heading("Tense", "semantic"),
    "subj_number": Heading("SubjNum", "semantic"),
    "obj_number": Heading("ObjNum", "semantic"),
    "odd_man_out": Heading("SOMO", "semantic"),
    "coordination_inversion": Heading("CoordInv", "semantic"),
}
FEW_TESTED = 100


@dataclass(frozen=True, kw_only=True)
class SentEval(ClassifyingProbe):
    """Classify a sentence's length, words, tree depth, tense and more from each layer.

    Example: probe run senteval --corpus en_gum.conllu --task TreeDepth --task BShift --untrained
    """

    task: tuple[str, ...] = option(
        (), "Such as tree_depth or the paper's TreeDepth; may be repeated. Default: all."
    )
    unit: Literal["cls", "mean", "all", "last", "end"] | None = option(
        None,
        "Where to read a sentence's vector. Default: cls, or last without [CLS].",
    )

    real_corpus = "SentEval's files (probe data fetch senteval) or a treebank"
    shared_options = (*TABLES, *LABELS, "seed", "storage", "drop_outliers")

    @once_per_study
    def datasets(self, study: Study) -> dict[str, Dataset]:
        """By task, for those that can run."""
        unit = self.unit or study.sentence_unit()
        told: dict[tuple[str, bool], list[str]] = defaultdict(list)  # the tasks of each notice

        def dataset_of(task: str) -> Dataset:
            def tell(*notices: str, detail: bool = False) -> None:
                for notice in notices:
                    told[notice, detail].append(task)

            dataset = self._dataset(study, task, unit, tell)
            self.check(replace(dataset, name="it"))  # its failure is told under the task's name
            tell(*study.corpus.notes(task), detail=True)
            return dataset

        datasets = _for_each(self._tasks(study), dataset_of, study)
        for (notice, detail), tasks in told.items():
            study.tell(f"{', '.join(tasks)}: {notice}", detail=detail)
        return datasets

    def needs(self, study: Study) -> dict[str, Need]:
        needs: dict[str, Need] = {}
        for dataset in self.datasets(study).values():
            needs |= needs_of(study, dataset)
        return self.with_untrained(study, needs)

    def count_fits(self, study: Study, layers: int) -> int:
        return len(self.datasets(study)) * super().count_fits(study, layers)

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        datasets = self.datasets(study)
        outcomes = _for_each(
            datasets, lambda task: self.fit(study, datasets[task], features), study
        )
        result = Result()
        for task, outcome in outcomes.items():
            outcome.report(result, {}, task=task)
        if few := [task for task, outcome in outcomes.items() if len(outcome.y) < FEW_TESTED]:
            study.tell(
                f"{', '.join(few)}: under {FEW_TESTED} sentences are tested, too few to rank the "
                "layers. Use more data, a larger --limit, or --folds."
            )
        headings = {task: TASKS.get(task, Heading(task, "other")) for task in outcomes}
        classes = {task: len(outcome.classes) for task, outcome in outcomes.items()}
        add_report(result, headings, classes, next(iter(features.values())).unit)
        return result

    def _tasks(self, study: Study) -> list[str]:
        """In the paper's order. The corpus's own sentence tasks come after the ten."""
        corpus = study.corpus
        present = corpus.examples.filter(pl.col("word_id").is_null())["task"].unique().sort()
        known = list(dict.fromkeys([*TASKS, *present]))
        if self.task:
            chosen = {_task_named(name, known) for name in self.task}
            return [task for task in known if task in chosen]
        # A task that could not be derived has a note on why, and is named with it later.
        absent = [task for task in TASKS if task not in present and not corpus.notes(task)]
        if absent == known:
            raise UserError(
                f"The corpus {corpus.name} has no sentence tasks, and no annotation to derive them "
                f"from. Give --corpus {self.real_corpus}."
            )
        if absent:
            study.tell(f"Not in the corpus {corpus.name}: {', '.join(absent)}.", detail=True)
        return [task for task in known if task not in absent]

    def _dataset(self, study: Study, task: str, unit: Unit, tell: Callable[..., None]) -> Dataset:
        corpus = study.corpus
        if task not in corpus.tasks:
            raise UserError(" ".join(corpus.notes(task)) or f"the corpus {corpus.name} lacks it.")
        dataset = replace(Dataset.of_task(corpus, task), unit=unit)
        if task == "word_content" and study.limit and study.limit < dataset.rows.height:
            classes = len(dataset.classes)
            dataset = _whole_classes(dataset, study.limit)
            if (kept := len(dataset.classes)) < classes:
                tell(f"--limit keeps {kept:,} of its {classes:,} words: an easier task.")
        return dataset.split(study, study.limit, self.folds, tell)


def _task_named(name: str, known: list[str]) -> str:
    spellings = {heading.name.lower(): task for task, heading in TASKS.items()}
    spellings |= {task.lower(): task for task in known}
    if name not in known and name.lower() not in spellings:
        choices = (f"{task} ({TASKS[task].name})" if task in TASKS else task for task in known)
        raise UserError(f"--task takes {', '.join(choices)}; got {name!r}.")
    return name if name in known else spellings[name.lower()]


def _whole_classes(dataset: Dataset, limit: int) -> Dataset:
    """As many classes of a fixed order as fit within the limit, and at least two."""
    sizes = dict(dataset.rows["label"].value_counts().rows())
    order = sorted(sizes, key=lambda label: fraction(label, "class"))
    fitting = (pl.Series([sizes[label] for label in order]).cum_sum() <= limit).sum()
    return dataset.where(pl.col("label").is_in(order[: max(2, int(fitting))]))


def _for_each(tasks: Iterable[str], step: Callable[[str], T], study: Study) -> dict[str, T]:
    """Take a step for each task. One that fails is named, and does not stop the others."""
    done, failures = {}, []
    for task in tasks:
        try:
            done[task] = step(task)
        except UserError as error:
            failures.append(f"{task} cannot run: {error}")
    if not done:
        raise UserError("\n".join(failures))
    study.tell(*failures)
    return done
