"""Erasing: take a concept out of one layer, let the model go on, and see what it loses.

The eraser is LEACE (Belrose et al. 2023), fitted on the training split. Its control is several
erasers of the same labels, shuffled.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from features import UserError, Vectors
from features.corpora.derive.agreement import TASKS
from features.messages import tell
from probes import Need, Probe, Result, Study, option
from probes.erase.checking import ErasureCheck
from probes.erase.controls import shuffled_labels
from probes.erase.designs import Design, of_verbs, of_words
from probes.erase.effects import METRICS, add_effect, add_score
from probes.erase.leace import fit_erasers
from probes.erase.report import add_report, tell_of_doubts
from probes.shared.contract import LABELS, TABLES, TARGETS
from probes.shared.folds import Mask, groups_of
from probes.shared.labels.dataset import check_labels, once_per_study
from probes.shared.labels.numbers import LabelType, with_label_type
from probes.shared.labels.reading import check_one_source, read_dataset
from probes.shared.labels.verbs import agreeing_verbs
from probes.shared.layers import varying_layers

FEATURES = {task: feature.lower() for feature, task in TASKS.items()}


@dataclass(frozen=True, kw_only=True)
class Erase(Probe):
    """Erase a concept at each layer in turn, and measure what that costs the model.

    Example: probe run erase --corpus en_ewt.conllu --label upos --model openai-community/gpt2
    """

    label: str | None = option(
        None, "What to erase: any label that classify takes. Default: the verb's number."
    )
    query: str | None = option(None, "SQL, or a .sql file, that returns labels as for classify.")
    label_type: LabelType | None = option(None, "Erase the labels as classes, or as numbers.")
    group: str | None = option(None, "Keep each value of this column within one split.")
    at: Literal["verb", "subject"] = option("verb", "In an agreement task, where to erase.")
    test_limit: int | None = option(
        None,
        "Score this many test verbs or texts. Default: 300; 30 texts for a masked model.",
        minimum=1,
    )
    shuffles: int = option(8, "How many erasers of shuffled labels make the control.", minimum=2)

    real_corpus = "Linzen's sentences (probe data fetch gulordava) or a UD treebank"
    shared_options = (*TABLES, *LABELS, *TARGETS, "seed", "storage")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_one_source(self.label, self.query)

    def needs(self, study: Study) -> dict[str, Need]:
        design = self._design(study)
        labelled = replace(design.dataset, rows=design.concept.rows)
        check_labels(labelled, labelled.folds())
        needs = {"concept": design.concept, "untouched": design.behaviour(study)}
        if reason := study.model.info.missing_sites.get("lens"):
            study.tell(f"No lens for {study.model.name}: {reason}.")
        else:
            needs["lens"] = design.lens(study)
        if not study.is_stored(*needs.values()):
            depth = study.model.info.depth
            passes = (1 + self.shuffles) * sum(
                1 - (at or 0) / depth for at in design.concept.layers
            )
            tell(
                f"Each layer and eraser needs another pass over the {design.tested.height:,} test "
                f"texts. In all, that is about {passes:.1f} times the work of one full pass.",
                level="status",
            )
        return needs

    def count_fits(self, study: Study, layers: int) -> int:
        return (1 + self.shuffles) * layers

    def run(self, study: Study, features: dict[str, Vectors]) -> Result:
        result, design = Result(METRICS), self._design(study)
        concept = features["concept"]
        labelled = replace(design.dataset, rows=concept.rows)
        study.tell(*check_labels(labelled, labelled.folds()))
        untouched = _among(design, design.nats(features["untouched"]), concept.rows)
        if untouched.is_empty():
            raise UserError(" ".join(["No test example can be scored.", *study.warnings]))
        if lost := design.tested.height - untouched[design.key].n_unique():
            reasons = "; ".join(features["untouched"].left_out | concept.left_out)
            study.tell(
                f"{lost:,} of {design.tested.height:,} test items cannot be scored: {reasons}."
            )

        check = ErasureCheck(labelled, _are_scored(design, concept, untouched), study.device)
        labels = labelled.y[check.train]
        trained = concept.rows.filter(check.train)
        units = (
            groups_of(trained),
            *(trained[key].to_numpy() for key in ("sentence_id", design.label_key)),
        )
        labellings = [labels, *shuffled_labels(labels, units, self.shuffles, study.seed)]
        layers, edited = [], {}
        for layer, x in varying_layers(study, "Fitting erasers", concept.layers, concept.matrix):
            erasers = fit_erasers(x[check.train], *labellings)
            check.report_layer(result, layer, x, erasers[0])
            for number, eraser in enumerate(erasers):
                edited[f"{layer} {number}"] = design.behaviour(
                    study, eraser.as_edit(layer, design.at)
                )
            layers.append(layer)
            del x  # before the next is read, or the model loads
        check.report_majorities(result)

        after = study.vectors(edited)
        for each in list(after.values())[:1]:  # an edit leaves out the texts beyond the window
            untouched = _among(design, untouched, each.rows)
        add_score(result, design, "untouched", untouched)
        for layer in layers:
            erased, *controls = (design.nats(after[f"{layer} {n}"]) for n in range(len(labellings)))
            add_effect(result, design, layer, untouched, erased, controls)
            if "lens" in features:
                lens = _among(design, design.nats(features["lens"], layer), untouched)
                add_score(result, design, "lens", lens, layer)
        tell_of_doubts(study, result, design, len(labels))
        add_report(result, design)
        return result

    @once_per_study
    def _design(self, study: Study) -> Design:
        task = self._agreement_task(study)
        if task is None:
            if self.at == "subject":
                raise UserError("--at subject is for an agreement task. Leave it out.")
            dataset = read_dataset(
                study,
                label=self.label,
                query=self.query,
                group=self.group,
                label_type=self.label_type,
            )
            study.used["label"] = None if self.query else dataset.name
            dataset = with_label_type(study, dataset, self.label_type)
            texts = dataset.limited(study.limit).rows["sort_key"].implode()
            dataset = dataset.where(pl.col("sort_key").is_in(texts)).split(study, None)
            return of_words(study, dataset, self.test_limit)
        if self.group or self.label_type:
            raise UserError("--group and --label-type are not for an agreement task. Give --label.")
        study.used["label"] = task
        verbs = agreeing_verbs(study, task, FEATURES[task])
        return of_verbs(study, verbs, self.at == "subject", self.test_limit)

    def _agreement_task(self, study: Study) -> str | None:
        if self.label or self.query:
            return self.label if self.label in FEATURES and not study.corpus.is_table else None
        return "agreement" if "agreement" in study.corpus.tasks else None


def _among(design: Design, rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    return rows.join(others, design.key, how="semi", maintain_order="left")


def _are_scored(design: Design, concept: Vectors, untouched: pl.DataFrame) -> Mask:
    is_scored = concept.rows[design.key].is_in(untouched[design.key].implode())
    return np.asarray(is_scored & (concept.rows["split"] == "test"))
