"""What tells whether a run has been made before."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path

from features import UserError
from features.store.files import digest, digest_files
from features.study import Study
from features.vectors.needs import Need
from probes.running.parameters import PATH_OPTIONS, without_commit
from probes.running.registry import file_of, name_of
from probes.shared.contract import Probe

_PACKAGES = ("layerprobe", "torch", "transformers", "scikit-learn", "numpy")
_SEEN_IN_THE_NEEDS = {*PATH_OPTIONS} - {"ordinary_text"}  # which steer reads later


@cache
def versions() -> dict[str, str]:
    return {package: version(package) for package in _PACKAGES}


def fingerprint(experiment: Probe, study: Study, needs: Sequence[Need]) -> str:
    """Equal for runs of the same code and options on the same weights, texts and labels.

    A file counts by what was read from it, and not by its path; another run by its id.
    """
    if not needs:
        raise UserError("The probe's needs() asked for no vectors. Return at least one need.")
    options = asdict(study.settings) | asdict(experiment)
    settings = {name: value for name, value in options.items() if name not in _SEEN_IN_THE_NEEDS}
    del settings["device"]
    if source := study.used.get("from_run"):
        settings["from_"] = source
    names = [(Path(without_commit(need.model.name)).name, need.corpus.name) for need in needs]
    read = [(need.corpus.hash, need.recipe.id, need.rows.hash_rows().sum()) for need in needs]
    file = file_of(type(experiment))
    code = name_of(type(experiment)), digest_files([file] if file else []), versions()
    return digest(code, settings, names, read)
