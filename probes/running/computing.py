"""A probe's result in memory. Only features are stored on the way; nothing is drawn or tracked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from features.corpora.options import ReadOptions
from features.messages import keeping, tell
from features.options import check_names, flag, names_of
from features.settings import Settings
from features.store.layout import Store
from features.study import Study
from features.vectors.models import keeping_loaded
from features.vectors.needs import Need
from probes.running.filing import Filing, split_options
from probes.running.registry import find_probe, name_of
from probes.shared.contract import Probe
from probes.shared.result import Result


def configure(
    probe: str | Path | type[Probe], store: Store, options: Mapping[str, Any]
) -> tuple[Probe, Study]:
    """Split the options into the probe's own and the shared ones. Those for filing are checked."""
    kind = find_probe(probe)
    check_names(options, names_of(kind, Settings, Filing))
    settings, own = split_options(Settings, split_options(Filing, options)[1])
    return kind(**own), Study(store, settings)


def warn_of_unused(probe: type[Probe], options: Mapping[str, Any]) -> None:
    """Name each shared option that the user set, and that plays no part in the probe.

    Those for reading a corpus are let through: they describe the file, whichever probe runs on it,
    and the reader refuses those that do not fit.
    """
    usual = Settings()
    for name in probe.unused_options():
        is_set = name in options and options[name] != getattr(usual, name)
        if is_set and name not in names_of(ReadOptions):
            tell(f"{flag(name, options[name])} plays no part in {name_of(probe)}.")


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
