"""Spreading a build over Ray workers. They share the store's folder, and its locks."""

import os
import secrets
import site
import socket
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from features.building.filling import Advance, fill
from features.building.planning import Block
from features.errors import UserError
from features.extraction.requests import ModelInfo, ModelSpec

DEFAULT_CLUSTER = "default"
_RESTARTS = 3
_CORES_A_WORKER = 4  # the most that one forward pass uses well


class _Worker:
    """Lives as long as the build, so it loads the model once."""

    def start(self) -> int:
        return 0  # words

    def fill(self, blocks: Sequence[Block], device: str) -> int:
        store = blocks[0].parts[0].feature_set.store
        if not store.root.exists():
            raise UserError(
                f"The worker on {socket.gethostname()} cannot see {store.root}. "
                "Set PROBE_HOME to a folder that every node has under the same path."
            )
        fill(blocks, device)
        return sum(block.words for block in blocks)


def _describe(spec: ModelSpec, device: str) -> ModelInfo:
    from features.extraction.extractor import Extractor

    return Extractor(spec, device).info


class Cluster(ExitStack):
    """It is started or joined at its first use. Only its workers load the model."""

    def __init__(self, address: str, device: str) -> None:
        super().__init__()
        self._address, self._device = address, device

    @cached_property
    def _ray(self) -> Any:
        return self.enter_context(_connected(self._address))

    def describe(self, spec: ModelSpec) -> ModelInfo:
        _, resources = self._workers()
        task = self._ray.remote(**resources, max_calls=1)(_describe)  # its memory is given back
        info: ModelInfo = self._result(task.remote(spec, self._device))
        return info

    def fill(self, blocks: Sequence[Block], advance: Advance) -> None:
        """A killed worker is restarted: its locks died with it, and it looks at its block again."""
        (count, resources), ray = self._workers(), self._ray
        kind = ray.remote(**resources, max_restarts=_RESTARTS, max_task_retries=_RESTARTS)(_Worker)
        # Several blocks a call let a worker write one while it runs the next.
        step = max(1, min(16, len(blocks) // (8 * count)))
        waiting = deque(blocks[start : start + step] for start in range(0, len(blocks), step))
        workers = [kind.remote() for _ in range(min(count, len(blocks)))]
        # A worker gets blocks only once it has answered: on a busy cluster, some never start.
        calls = {worker.start.remote(): (worker, 0) for worker in workers}
        left = len(blocks)
        while left:
            (call,), _ = ray.wait(list(calls))
            worker, finished = calls.pop(call)
            advance(self._result(call))
            left -= finished
            if waiting:
                own = waiting.popleft()
                calls[worker.fill.remote(own, self._device)] = worker, len(own)
        for worker in workers:
            ray.kill(worker)

    def _result(self, call: Any) -> Any:
        try:
            return self._ray.get(call)
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause if isinstance(error.cause, UserError) else error from None

    def _workers(self) -> tuple[int, dict[str, int]]:
        """How many workers the cluster holds, and what each takes: one GPU, or a few cores."""
        offers = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        gpus = sum(int(offer.get("GPU", 0)) for offer in offers)
        if gpus and self._device != "cpu":
            return gpus, {"num_gpus": 1, "num_cpus": 0}
        cores = [int(offer["CPU"]) for offer in offers if offer.get("CPU", 0) >= 1]
        if not cores:
            raise UserError("The Ray cluster has no free core or GPU. Start its workers first.")
        free = int(self._ray.available_resources().get("CPU", 0)) // len(cores)
        each = max(1, min(_CORES_A_WORKER, min(cores) // 2, free))
        return sum(count // each for count in cores), {"num_cpus": each}


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == DEFAULT_CLUSTER:
        address = os.environ.get("RAY_ADDRESS") or "local"
    if address == "local":  # Ray's switch for listening on loopback only, despite its name
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ImportError as error:
        raise UserError(
            "--ray needs Ray. Install it with `pip install ray`, or use --shard I/N."
        ) from error
    _check_reachable(address)
    quiet: dict[str, Any] = {"logging_level": "error", "log_to_driver": False}
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            if address == "local":
                from joblib import cpu_count  # unlike Ray, it heeds the cores that SLURM allots

                own: dict[str, Any] = {"num_cpus": cpu_count(), "include_dashboard": False}
                workers = {"env_vars": {"HOME": str(Path.home())}}
                with _without_cloud_lookup(Path(stack.enter_context(TemporaryDirectory()))):
                    ray.init(address, runtime_env=workers, **own, **quiet)
            else:
                ray.init(address, **quiet)
        except (ConnectionError, ValueError) as error:
            raise UserError(f"Cannot join the Ray cluster {address}: {error}") from error
        yield ray


@contextmanager
def _without_cloud_lookup(home: Path) -> Iterator[None]:
    """A starting cluster asks the clouds' metadata services where it is, even with usage
    reporting off, unless it finds a cluster configuration in its home folder."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    if "RAY_AUTH_TOKEN_PATH" not in os.environ:
        # Ray would keep the cluster's token in that folder, where the workers do not look.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    real = str(Path.home())
    os.environ["HOME"] = str(home)
    try:
        yield
    finally:
        os.environ["HOME"] = real


def _check_reachable(address: str) -> None:
    """Ray itself would retry a dead address for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if host and port.isdigit():
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, OverflowError) as error:
            raise UserError(
                f"No Ray cluster answers at {address} ({error}). Start one with "
                "`ray start --head`, or give --ray no address to start one here."
            ) from error
