"""Building features ahead of the probes that will read them."""

from collections.abc import Mapping
from itertools import product
from typing import Any, cast

from features import UserError
from features.building.cluster import Cluster
from features.building.costs import cost_of
from features.building.dry_run import count_tokens, show_input
from features.building.planning import part_of, plan
from features.building.provide import build
from features.building.wanted import wanted_by
from features.extraction.requests import Site, Unit
from features.messages import counted, readable_size
from features.options import flag, names_of
from features.settings import BuildOptions, Settings
from features.store.layout import Store
from features.study import Study
from features.vectors.needs import Need
from features.whole_corpus import whole_corpus_need
from probes.running.filing import split_options
from probes.running.registry import find_probe


def prebuild(store: Store, probes: list[str], options: Mapping[str, Any]) -> str:
    """Build what the probes, or the sites and units, need. Returns a line that sums it up."""
    wanted, shared = split_options(BuildOptions, options)
    settings = Settings(**shared)
    if wanted.ray is None or wanted.dry_run:
        return _build(Study(store, settings), probes, wanted, None)
    with Cluster(wanted.ray, settings.device) as cluster:
        return _build(Study(store, settings, cluster.describe), probes, wanted, cluster)


def _build(study: Study, probes: list[str], wanted: BuildOptions, cluster: Cluster | None) -> str:
    needs = _needs(study, probes, wanted)
    sets = wanted_by(study.store, needs)
    blocks = part_of(plan(sets), wanted.shard) if wanted.shard else plan(sets)
    shown = f"{show_input(sets, study.device)}\n\n" if wanted.dry_run else ""
    if not wanted.dry_run:
        build(study.store, blocks, study.device, cluster)
        for each in dict.fromkeys(sets):
            each.link() if wanted.shard else each.link_all()
    if not blocks:
        return f"{shown}Nothing to build: these features are stored already."
    cost, model = cost_of(blocks), study.model.name
    count, size = counted(cost.sets, "feature set"), readable_size(cost.size)
    if wanted.dry_run:
        tokens = counted(count_tokens(blocks, study.device), "token")
        return f"{shown}Would run {tokens} through {model}, for {count}: about {size} on disk."
    return f"Built {count} of {model} on {study.corpus.name}: about {size}."


def _needs(study: Study, probes: list[str], wanted: BuildOptions) -> list[Need]:
    if study.corpus.synthetic:
        study.tell("The sample corpus is synthetic. For real ones, see `probe data fetch --help`.")
    chosen = bool(wanted.site or wanted.unit or wanted.pooling)
    if not (probes or chosen) and "agreement" in study.corpus.tasks:
        study.tell(
            "Building for the agreement probe; --for, --site and --unit choose others.", detail=True
        )
        probes = ["agreement"]
    needs = [need for name in probes for need in _needs_of_probe(study, name, wanted)]
    if chosen or not probes:
        sites, units = wanted.site or ("hidden",), wanted.unit or (None,)
        needs += [
            whole_corpus_need(
                study,
                cast(Site, site),
                cast(Unit | None, unit),
                pooling=wanted.pooling,
                variant="as-published" if wanted.as_published else "standard",
                untrained=untrained,
            )
            for site, unit, untrained in product(sites, units, sorted({False, wanted.untrained}))
        ]
    return needs


def _needs_of_probe(study: Study, name: str, wanted: BuildOptions) -> list[Need]:
    probe = find_probe(name)
    switches = {switch: True for switch in ("untrained", "as_published") if getattr(wanted, switch)}
    if lacking := sorted(set(switches).difference(names_of(probe))):
        raise UserError(f"The probe {name} has no {flag(lacking[0])}. Leave it out.")
    return list(probe(**switches).needs(study).values())
