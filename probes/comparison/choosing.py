"""Which stored runs the user means."""

import json
from collections.abc import Sequence

from features import UserError
from features.messages import counted, tell
from features.store.layout import Store
from features.store.runs import RunRecord, stored_runs
from probes.comparison.comparing import Comparison
from probes.running.parameters import as_text, comparable_parameters, same_task
from probes.running.stored import SEE_IDS, StoredRun, find_run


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
    runs = [StoredRun(store, record) for record in chosen.values()]
    if labels and not len(labels) == len(set(labels)) == len(chosen):
        names = "; ".join(Comparison(runs).names())
        raise UserError(
            f"Give --label once for each of the {len(chosen)} runs, each time another, in this "
            f"order: {names}. It names a curve; to choose among the runs, give their ids."
        )
    if "layer" in labels or not all(labels):
        raise UserError("--label heads a column beside `layer`. Give another, and no empty one.")
    return Comparison(runs, tuple(labels))


def _named(name: str, records: list[RunRecord]) -> list[RunRecord]:
    of_probe = [record for record in records if record.probe == name]
    if not of_probe:
        return [find_run(records, name)]
    on_task = [record for record in of_probe if same_task(record, of_probe[-1])]
    found = _latest_of_each_kind(on_task)
    corpora = {record.corpus_hash for record in found}
    if others := len(of_probe) - sum(record.corpus_hash in corpora for record in on_task):
        tell(
            f"Not taken: {counted(others, 'run')} of {name} on another task or corpus than the "
            f"latest. {SEE_IDS}",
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
        kinds = (json.dumps([*map(as_text, p.values())]) for p in comparable_parameters(candidates))
        if len(latest := dict(zip(kinds, candidates, strict=True))) > 1:
            return list(latest.values())
    return records[-2:]
