"""Which stored runs the user means."""

import json
from collections.abc import Sequence
from dataclasses import replace

from features import UserError
from features.messages import counted, tell
from features.options import name_of_flag
from features.store.layout import Store
from features.store.runs import SEE_IDS, RunRecord, find_run, stored_runs
from probes.comparison.comparing import Comparison
from probes.comparison.options import CompareOptions
from probes.running.parameters import as_text, comparable_parameters, parameters, same_task
from probes.running.selecting import select_runs
from probes.running.stored import StoredRun, slice_names
from probes.shared.metrics import slice_text


def choose_runs(
    store: Store, given: Sequence[str], options: CompareOptions
) -> tuple[Comparison, CompareOptions]:
    """Runs by id or name, or a probe's latest: by its name, or else that of the last run.

    An experiment or a table takes all of a probe's runs. Of `where`, what chose runs is used up,
    and the options come back with what chooses slices.
    """
    records, labels = stored_runs(store), options.label
    if not records:
        raise UserError("There are no runs yet. Start with `probe run agreement`.")
    slices = [each for each in options.where if not _names_an_option(each, store, records)]
    wanted = [each for each in options.where if each not in slices]
    kept = select_runs(records, options.experiment, where=wanted)
    takes_all, chosen = bool(options.experiment or options.is_table), dict[str, RunRecord]()
    for name in given or dict.fromkeys(
        r.probe for r in (kept if options.experiment else kept[-1:])
    ):
        if of_probe := [record for record in kept if record.probe == name]:
            found = _without_repeats(of_probe) if takes_all else _latest_on_one_task(of_probe)
        else:
            found = [find_run(records, name)]
        chosen |= {record.run_id: record for record in found if record in kept}
    if not chosen:
        raise UserError(f"None of these runs is in that --experiment and --where. {SEE_IDS}")
    if len(chosen) < 2 and not options.is_table:
        raise UserError(
            f"Only the run {min(chosen)} was chosen, and a comparison needs two. "
            "Run the probe with another --model or option, or name more runs."
        )
    runs = [StoredRun(store, record) for record in chosen.values()]
    if labels and not len(labels) == len(set(labels)) == len(chosen):
        names = "; ".join(Comparison(runs).names())
        raise UserError(
            f"Give --label once for each of the {len(chosen)} runs, each with a different name, "
            f"in this order: {names}. It names a curve; to choose among the runs, give their ids."
        )
    if "layer" in labels or not all(labels):
        raise UserError(
            "--label becomes a column name, so it cannot be empty or `layer`. Give another."
        )
    return Comparison(runs, tuple(labels)), replace(options, where=slices)


def _names_an_option(condition: str, store: Store, records: list[RunRecord]) -> bool:
    """Some names, such as `label`, are of a slice too. The value then decides."""
    name, _, value = condition.partition("=")
    having = [each for each in records if name_of_flag(name) in parameters(each)]
    results = (StoredRun(store, record).metrics for record in having)
    slices = (rows[name].drop_nulls().unique() for rows in results if name in slice_names(rows))
    return bool(having) and not any(value in map(slice_text, each) for each in slices)


def _latest_on_one_task(of_probe: list[RunRecord]) -> list[RunRecord]:
    on_task = [record for record in of_probe if same_task(record, of_probe[-1])]
    found = _latest_of_each_kind(on_task)
    corpora = {record.corpus_hash for record in found}
    if others := len(of_probe) - sum(record.corpus_hash in corpora for record in on_task):
        tell(
            f"Not taken: {counted(others, 'run')} of {of_probe[0].probe} on another task or "
            f"corpus than the latest. {SEE_IDS}",
            level="status",
        )
    return found


def _latest_of_each_kind(records: list[RunRecord]) -> list[RunRecord]:
    """On the latest run's corpus if it has several. A repeated run counts once.

    Runs that test on other corpora belong together wherever they were trained.
    """
    on_corpus = [record for record in records if record.corpus_hash == records[-1].corpus_hash]
    transfers = [record for record in records if record.options.get("test_corpus")]
    if records[-1] not in transfers or len({record.corpus for record in transfers}) == 1:
        transfers = []
    for candidates in filter(None, (transfers, on_corpus, records)):
        if len(latest := _without_repeats(candidates)) > 1:
            return latest
    return records[-2:]


def _without_repeats(records: list[RunRecord]) -> list[RunRecord]:
    """Of runs with the same parameters, the latest stands in the place of the first."""
    kinds = (json.dumps([*map(as_text, each.values())]) for each in comparable_parameters(records))
    return list(dict(zip(kinds, records, strict=True)).values())
