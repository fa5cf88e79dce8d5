"""A probe's result in memory. Only features are stored on the way; nothing is drawn or tracked."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from features.messages import keeping
from features.options import check_names
from features.settings import RESERVED, Settings
from features.store.layout import Store
from features.study import Study
from features.vectors.models import keeping_loaded
from features.vectors.needs import Need
from probes.running.finding import find_probe
from probes.shared.contract import Probe
from probes.shared.result import Result


def configure(
    probe: str | Path | type[Probe], store: Store, options: Mapping[str, Any]
) -> tuple[Probe, Study]:
    """Part the options into the probe's own and the shared ones."""
    kind = find_probe(probe)
    own, shared = ({each.name for each in fields(group)} for group in (kind, Settings))
    check_names(options, own | shared)
    shared -= own - RESERVED
    settings = Settings(**{name: options[name] for name in shared.intersection(options)})
    experiment = kind(**{name: options[name] for name in own.intersection(options)})
    return experiment, Study(store, settings)


def compute(experiment: Probe, study: Study, needs: dict[str, Need]) -> Result:
    """Build what the needs lack, and run the experiment. The study is left with its notices."""
    if any(need.corpus.synthetic for need in needs.values()):
        study.tell(
            "The sample corpus is synthetic: it shows how the probe works, and its figures are "
            f"not for a paper. For real ones use {experiment.real_corpus}."
        )
    if study.chosen_layers and all(n.layers == (None,) and not n.edit for n in needs.values()):
        study.tell("--layer plays no part: the vectors of this run belong to no layer.")
    with keeping(study.told), keeping_loaded():  # a probe may ask for more
        return experiment.run(study, study.vectors(needs))
