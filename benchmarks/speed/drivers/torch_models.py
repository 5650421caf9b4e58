"""What the peers on PyTorch have in common."""

import torch


def device() -> str:
    return "gpu" if torch.cuda.is_available() else "cpu"


def flush_denormals() -> None:
    """TensorFlow always does. Threads inherit it, so this must come before any work."""
    torch.set_flush_denormal(True)


def autocast(bfloat16: bool) -> torch.autocast:
    return torch.autocast("cuda" if device() == "gpu" else "cpu", torch.bfloat16, bfloat16)


def wait_for_device() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def count_parameters(model: torch.nn.Module) -> int:
    return sum(weight.numel() for weight in model.parameters() if weight.requires_grad)


def randomize(model: torch.nn.Module) -> None:
    for weight in model.parameters():
        if weight.requires_grad and weight.dim() > 1:
            torch.nn.init.xavier_uniform_(weight)


def fuse(optimizer: torch.optim.Optimizer) -> None:
    """Turns on PyTorch's fused Adam before its first step. Neither peer has an option for it."""
    for group in optimizer.param_groups:
        group["fused"] = True
