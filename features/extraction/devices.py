"""Where the arithmetic happens."""

import shutil
import subprocess
from typing import Any

import torch

from features.errors import UserError

WEIGHTS_SHARE = 0.85  # of a GPU's free memory; the rest is left for activations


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
    allowed = ["float32", *half_precisions(device)]
    if precision not in allowed:
        raise UserError(
            f"The device {device} cannot compute in {precision}. Choose {' or '.join(allowed)} "
            "as the precision, or another --device."
        )


def half_precisions(device: torch.device) -> list[str]:
    float16 = bfloat16 = True
    if device.type == "cuda":
        bfloat16 = torch.cuda.get_device_capability(device) >= (8, 0)
    elif device.type == "cpu":
        onednn = torch.backends.mkldnn.is_available()
        float16 = onednn and torch.ops.mkldnn._is_mkldnn_fp16_supported()
        bfloat16 = onednn and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return [name for name, has in (("float16", float16), ("bfloat16", bfloat16)) if has]


def placement(device: torch.device) -> dict[str, Any]:
    """For `from_pretrained`: straight onto the device, and on to the next GPU once one is full."""
    if device.type == "cpu":
        return {}
    if device.type != "cuda" or device.index is not None or torch.cuda.device_count() == 1:
        return {"device_map": {"": device}}
    gpus = range(torch.cuda.device_count())
    room = {gpu: int(WEIGHTS_SHARE * torch.cuda.mem_get_info(gpu)[0]) for gpu in gpus}
    return {"device_map": "sequential", "max_memory": room}


def placed(model: Any, device: torch.device) -> Any:
    """A model that was made on the CPU goes where `from_pretrained` would have put it."""
    if not (room := placement(device).get("max_memory")):
        return model.to(device)
    from accelerate import dispatch_model, infer_auto_device_map

    layout = infer_auto_device_map(model, room, list(model._no_split_modules or ()))
    if "disk" in layout.values():
        raise MemoryError
    return dispatch_model(model, layout, skip_keys=model._skip_keys_device_placement)


def is_out_of_memory(error: Exception) -> bool:
    # Only CUDA has an error class for it. A model too large for all GPUs would go to the disk.
    phrases = ("out of memory", "can't allocate memory", "offload")
    by_class = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return by_class or any(phrase in str(error) for phrase in phrases)


def unused_gpu() -> str | None:
    """A notice, if the machine has an NVIDIA GPU that this torch cannot use."""
    if torch.cuda.is_available() or not (program := shutil.which("nvidia-smi")):
        return None
    listed = subprocess.run([program, "-L"], capture_output=True, text=True, check=False).stdout
    if not listed.startswith("GPU"):
        return None
    built = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
    return (
        f"This machine has a GPU ({listed.partition(' (UUID')[0].strip()}), but torch "
        f"{torch.__version__}, built for {built}, cannot use it. Install a torch that suits its "
        "driver, and check CUDA_VISIBLE_DEVICES."
    )
