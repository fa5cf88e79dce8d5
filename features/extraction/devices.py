"""Where the arithmetic happens."""

import torch

from features.errors import UserError


def resolve_device(name: str) -> torch.device:
    """The device that `--device` names. "auto" takes CUDA, then MPS, then the CPU."""
    present = _present_devices()
    if name == "auto":
        return torch.device(present[0])
    if name not in present:
        raise UserError(
            f"--device {name} is not available: torch {torch.__version__} finds only "
            f"{', '.join(present)} here. Choose one of these, or auto."
        )
    return torch.device(name)


def _present_devices() -> list[str]:
    """Their names, the fastest first."""
    names = []
    if torch.cuda.is_available():
        names += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        names.append("mps")
    return [*names, "cpu"]
