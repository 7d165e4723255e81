"""Where a model runs."""

import torch

DeviceLike = str | torch.device | None


def resolve_device(device: DeviceLike) -> torch.device:
    """`None` means CUDA where there is one, and the CPU elsewhere."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"Unknown device {device!r}. Use 'cpu', 'cuda' or 'cuda:N'.") from error
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"Device {device!r} was asked for, but PyTorch sees {torch.cuda.device_count()} "
            "CUDA devices. Use device 'cpu', or install a CUDA driver and build of torch."
        )
    return chosen
