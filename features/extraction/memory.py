"""Whether a model's weights fit, before any is downloaded or read."""

import gc
from pathlib import Path

import psutil
import torch

from features.errors import UserError
from features.extraction.devices import half_precisions, placement
from features.messages import readable_size

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_WORTH_COLLECTING = 250_000_000  # weights. Collecting the garbage takes a third of a second.


def check_fits(name: str, weights: int, precision: str, device: torch.device) -> None:
    if weights > _WORTH_COLLECTING or device.type != "cpu":
        free_memory()
    room = _room(device)

    def size(precision: str) -> int:
        return int(weights * getattr(torch, precision).itemsize)

    if size(precision) <= room:
        return
    if fitting := [each for each in half_precisions(device) if size(each) <= room]:
        way_out = f"With --precision {fitting[-1]} they take {readable_size(size(fitting[-1]))}."
    elif device.type == "cuda":
        way_out = "Give it more GPUs (--device cuda uses all that are visible), or --device cpu."
    else:
        way_out = (
            "No --precision of this device would fit. Use a larger machine or a smaller model."
        )
    raise UserError(
        f"The weights of {name} take {readable_size(size(precision))} in {precision}, and the "
        f"device {device} has room for {readable_size(room)}. {way_out}"
    )


def check_can_draw(name: str, weights: int) -> None:
    """Random weights are drawn on the CPU in float32, so that a seed gives the same everywhere."""
    if (size := 4 * weights) > (room := _room(torch.device("cpu"))):
        raise UserError(
            f"Drawing random weights for {name} takes {readable_size(size)} of main memory, at any "
            f"--precision, and there is room for {readable_size(room)}. Leave out --untrained."
        )


def free_memory() -> None:
    """An earlier model lingers in circular references, and then in torch's cache."""
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


def _room(device: torch.device) -> int:
    """In bytes."""
    if device.type == "cpu":  # all of it, since the system can reclaim much of what is in use
        return min([psutil.virtual_memory().total + psutil.swap_memory().total, *_job_limits()])
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    if shares := placement(device).get("max_memory"):
        return int(sum(shares.values()))
    return torch.cuda.mem_get_info(device.index)[0]


def _job_limits() -> list[int]:
    """Those of SLURM or a container: of this process's control group, and of the ones above it."""
    files = []
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            own = Path(group.lstrip("/"))
            files += [CGROUPS / controller / each / name for each in (own, *own.parents)]
    limits = (file.read_text().strip() for file in files if file.exists())
    return [int(limit) for limit in limits if limit.isdigit()]
