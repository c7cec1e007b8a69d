"""The device that training runs on, and its precision."""

import torch


def select_device() -> torch.device:
    """Return a GPU if PyTorch finds one, and otherwise the processor."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def use_mixed_precision(device: torch.device) -> torch.autocast:
    """Return a context for bfloat16, if `device` has it in hardware: emulation is slower."""
    if device.type == "cuda":
        is_supported = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_supported = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.autocast(device.type, torch.bfloat16, enabled=bool(is_supported))
