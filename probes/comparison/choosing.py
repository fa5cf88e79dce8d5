"""Which stored runs the user means."""

import json
from collections.abc import Sequence

from features.errors import UserError
from features.messages import counted, tell
from features.store.layout import Store
from features.store.runs import RunRecord, stored_runs
from probes.comparison.comparing import Comparison, same_task
from probes.running.differences import as_text, comparable_parameters

_SEE_IDS = 'See their ids: probe sql "select run_id, probe, model, corpus from runs"'


def choose_runs(store: Store, given: Sequence[str], labels: Sequence[str] = ()) -> Comparison:
    """Runs by id or name, or a probe's latest: by its name, or else that of the last run."""
    records = stored_runs(store)
    if not records:
        raise UserError("There are no runs yet. Start with `probe run agreement`.")
    chosen: dict[str, RunRecord] = {}
    for name in given or [records[-1].probe]:
        chosen |= {record.run_id: record for record in _named(name, records)}
    if len(chosen) < 2:
        raise UserError(
            f"Only the run {min(chosen)} was chosen, and a comparison needs two. "
            "Run the probe with another --model or option, or name more runs."
        )
    if labels and not len(labels) == len(set(labels)) == len(chosen):
        names = "; ".join(Comparison(store, list(chosen.values())).names())
        raise UserError(
            f"Give --label once for each of the {len(chosen)} runs, each time another, in this "
            f"order: {names}. It names a curve; to choose among the runs, give their ids."
        )
    if "layer" in labels or not all(labels):
        raise UserError("--label heads a column beside `layer`. Give another, and no empty one.")
    return Comparison(store, list(chosen.values()), tuple(labels))


def _named(name: str, records: list[RunRecord]) -> list[RunRecord]:
    if of_probe := [record for record in records if record.probe == name]:
        found = _latest_of_each_kind([each for each in of_probe if same_task(each, of_probe[-1])])
        kinds = {(each.corpus_hash, each.probe) for each in found}
        if others := sum(
            (each.corpus_hash, each.probe) not in kinds or not same_task(each, of_probe[-1])
            for each in of_probe
        ):
            tell(
                f"Not taken: {counted(others, 'run')} of {name} on another task or corpus than "
                f"the latest. {_SEE_IDS}",
                level="status",
            )
        return found
    if called := [record for record in records if record.name == name]:
        return called[-1:]
    found = [r for r in records if r.run_id.startswith(name) or r.run_id.endswith(name)]
    if len(found) != 1:
        raise UserError(
            f"{name!r} names {'several runs' if found else 'no run or probe'}. {_SEE_IDS}"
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
        kinds = (json.dumps([*map(as_text, p.values())]) for p in comparable_parameters(candidates))
        if len(latest := dict(zip(kinds, candidates, strict=True))) > 1:
            return list(latest.values())
    return records[-2:]
