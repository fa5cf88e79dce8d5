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


def check_precision(precision: str, device: torch.device) -> None:
    """Refuse half precision where the hardware lacks it: emulation is slower than float32."""
    allowed = ["float32", *_half_precisions(device)]
    if precision not in allowed:
        raise UserError(
            f"The device {device} cannot compute in {precision}. Choose {' or '.join(allowed)} "
            "as the precision, or another --device."
        )


def _half_precisions(device: torch.device) -> list[str]:
    float16 = bfloat16 = True
    if device.type == "cuda":
        bfloat16 = torch.cuda.get_device_capability(device) >= (8, 0)
    elif device.type == "cpu":
        onednn = torch.backends.mkldnn.is_available()
        float16 = onednn and torch.ops.mkldnn._is_mkldnn_fp16_supported()
        bfloat16 = onednn and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return ["float16"] * float16 + ["bfloat16"] * bfloat16
