"""Replies are items of the store, like vectors. Once all are there, they become a corpus."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from features import Corpus, UserError, Workspace
from features.building.cluster import Cluster
from features.building.planning import part_of, plan
from features.building.provide import build, provide
from features.building.wanted import wanted_by
from features.extraction.requests import TOO_LONG, Decoding
from features.messages import counted, tell
from features.options import check_names, flag, names_of
from features.settings import Settings
from features.store.from_memory import as_file
from features.store.importing import add_corpus, as_name, check_name
from features.store.runs import find_run, stored_runs
from features.study import Study
from features.vectors.edits import Edit
from features.vectors.models import keeping_loaded
from features.vectors.needs import Need
from features.vectors.reading import Vectors
from probes.generation.options import UNUSED, GenerateOptions
from probes.generation.table import answers_of, replies_of, with_users_columns
from probes.running.filing import split_options
from probes.running.stored import workspace_or_default
from probes.shared.directions import directions_of_run, random_like

Conditions = list[tuple[dict[str, Any], Edit | None]]  # each with the columns that name it


@dataclass(frozen=True)
class Generated:
    corpus: Corpus
    rows: pl.DataFrame  # as they are stored
    added: pl.DataFrame  # the same rows' own columns, with the `prompt` and its `sentence_id`
    steering: str  # in words


def generate(*, workspace: Workspace | None = None, **options: Any) -> Corpus | None:
    """A corpus of a model's replies. The options are `probe generate`'s flags.

    With `shard` there is none: a call without it collects the parts.
    """
    generated = generate_corpus(workspace_or_default(workspace), options)
    return generated.corpus if generated else None


@keeping_loaded()
def generate_corpus(workspace: Workspace, given: Mapping[str, Any]) -> Generated | None:
    check_names(given, names_of(GenerateOptions, Settings))
    options, shared = split_options(GenerateOptions, given)
    store, settings = workspace.store, _settings(Settings(**shared), options, workspace)
    if options.ray is None:
        return _generated(Study(store, settings), options, None)
    with Cluster(options.ray, settings.device) as cluster:
        return _generated(Study(store, settings, cluster.describe), options, cluster)


def _generated(study: Study, options: GenerateOptions, cluster: Cluster | None) -> Generated | None:
    store = study.store
    usual = as_name(f"{study.corpus.name}-{Path(study.model.name).name}")
    name = options.name or (f"{usual}-steered" if options.steer else usual)
    check_name(name)
    if name == study.corpus.name:
        raise UserError(f"The replies would replace their prompts, {name}. Give another --name.")
    prompts = study.corpus.select_sentences(study.limit)
    answers = answers_of(study.corpus, prompts, options.answer_column)
    conditions, steering = _conditions(study, options)
    needs = [_need(study, options, prompts, edit) for _, edit in conditions]

    blocks = plan(wanted_by(store, needs))
    blocks = part_of(blocks, options.shard) if options.shard else blocks
    build(store, blocks, study.device, cluster)
    if options.shard:
        return None
    found = provide(store, needs, study.device)
    _tell_of_losses(study, found[0], options)
    parts = replies_of(study.model, found, answers)
    added = pl.concat(
        part.with_columns(**{name: pl.lit(value) for name, value in columns.items()})
        for (columns, _), part in zip(conditions, parts, strict=True)
    ).sort("sentence_id", maintain_order=True)
    rows, reading = with_users_columns(study.corpus, added)
    corpus = add_corpus(store, name, [as_file(store, rows)], reading)
    return Generated(corpus, rows, added, steering)


def _settings(settings: Settings, options: GenerateOptions, workspace: Workspace) -> Settings:
    usual = Settings()
    for name in (*UNUSED, *(() if options.steer else ("layer",))):
        if getattr(settings, name) != getattr(usual, name):
            raise UserError(f"{flag(name)} has no effect on these replies. Leave it out.")
    if options.steer and settings.model is None:
        run = find_run(stored_runs(workspace.store), options.steer)
        settings = replace(
            settings, model=run.model, tokenizer=settings.tokenizer or run.options.get("tokenizer")
        )
    return replace(settings, long="leave-out")


def _conditions(study: Study, options: GenerateOptions) -> tuple[Conditions, str]:
    """The edits to generate with, and what they are in words."""
    if not options.steer:
        return [({}, None)], ""
    directions = directions_of_run(study, options.steer).towards(options.positive)
    layer, *others = study.chosen_layers or [directions.best_layer]
    if others:
        raise UserError("A reply is steered at one layer. Give --layer one number.")
    own = directions.at(layer)
    vectors = {"steered": own, "random": random_like(own, study.seed, layer)[0]}
    conditions: Conditions = [
        (
            {"direction": name if strength else "none", "strength": strength},
            Edit(layer, "all", add=strength * vector) if strength else None,
        )
        for strength in options.strengths
        for name, vector in vectors.items()
        if strength or name == "steered"
    ]
    negative, positive = directions.classes
    return conditions, f"Steered at layer {layer}, from “{negative}” to “{positive}”"


def _need(study: Study, options: GenerateOptions, prompts: pl.DataFrame, edit: Edit | None) -> Need:
    samples = pl.DataFrame({"sample": range(1, options.samples + 1)})
    rows = prompts.select("sentence_id").join(samples, how="cross", maintain_order="left_right")
    seed = study.seed if options.temperature else 0
    decoding = Decoding(options.max_new_tokens, options.temperature, seed)
    need = study.need(rows, "subword", "reply", edit=edit, decoding=decoding)
    for row, item in zip(need.positions["sentence_id"], need.items, strict=True):
        if item and item.input.messages and item.input.messages[-1]["role"] == "assistant":
            raise UserError(
                f"In sentence {row} of {study.corpus.name} the assistant has replied already. "
                "Give --turn user to have the last question answered again."
            )
    return need


def _tell_of_losses(study: Study, found: Vectors, options: GenerateOptions) -> None:
    long = (
        f"with --max-new-tokens {options.max_new_tokens} it would not fit the model's window of "
        f"{study.model.info.window:,} tokens"
    )
    lost = found.skipped.unique("sentence_id", maintain_order=True)
    notices = [
        f"{counted(rows.height, 'prompt')} left out (the first: sentence "
        f"{rows['sentence_id'][0]}): {long if reason == TOO_LONG else reason}."
        for (reason,), rows in lost.group_by("reason", maintain_order=True)
    ]
    if found.rows.is_empty():
        raise UserError(" ".join(["No prompt has a reply.", *notices]))
    tell(*notices)
