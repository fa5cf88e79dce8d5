"""A run that takes another's direction can be planned only once that one is made."""

from collections.abc import Callable
from dataclasses import replace

from features import UserError
from features.messages import tell
from probes.running.plans import PlannedRun
from probes.studies.reading import StudyFile


def in_stages(
    study: StudyFile, make: Callable[[list[PlannedRun]], list[PlannedRun]]
) -> list[PlannedRun]:
    """`make` gets all the runs that can be planned so far, and returns what became of them."""
    done: dict[int, PlannedRun] = {}
    while stage := {
        number: run
        for number, (run, source) in enumerate(zip(study.runs, study.sources, strict=True))
        if number not in done and (source is None or source in done)
    }:
        ready = {}
        for number, run in stage.items():
            if (at := study.sources[number]) is None:
                ready[number] = run
            elif record := done[at].record:
                ready[number] = replace(run, options={**run.options, "from_": record.run_id})
            elif done[at].error:
                ready[number] = replace(run, error=UserError(f"It needs the run {done[at].title}."))
            else:  # a dry run
                tell(
                    f"Not in the cost: {run.title}, which waits for {done[at].title}.",
                    level="status",
                )
                done[number] = run
        done |= zip(ready, make(list(ready.values())) if ready else [], strict=True)
    return [done[number] for number in sorted(done)]
