"""The program's entry. Its last two arguments are a model's code, and `cuda` or `cpu`."""

import importlib
import os
import sys

from ....store import codec
from .messages import Imported, Message, Unable

# Each module has a subclass of `base.Model` named `Training`.
MODULES = {
    "dcg": "dcgan",
    "nst": "style_transfer",
    "rfl": "q_learning",
    "spt": "spatial_transformer",
    "lgt": "translation",
}
# PyTorch, CUDA, cuBLAS and cuDNN each have their own words, and all raise RuntimeError.
_OBSTACLES = {
    "out of memory": "the GPU is out of memory",
    "ALLOC_FAILED": "the GPU is out of memory",
    "ALLOCATION_FAILED": "the GPU is out of memory",
    "no kernel image": "this build of PyTorch has no code for this GPU",
}


def main() -> None:
    code, device = sys.argv[-2:]
    if code not in MODULES or device not in ("cuda", "cpu"):
        sys.exit(f"expected one of {', '.join(MODULES)}, then cuda or cpu; found {code} {device}")
    # cuBLAS repeats its results only with a fixed workspace, and reads this as it loads.
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    # With each CPU's own vector code, hosts would start from other weights, and could not vote.
    os.environ["ATEN_CPU_CAPABILITY"] = "default"
    reason = _what_is_missing(device) or _train(code, device)
    if reason:
        _say(Unable(reason))


def _what_is_missing(device: str) -> str | None:
    try:
        import torch
    except (ImportError, OSError) as error:
        return f"{sys.executable} cannot import PyTorch: {_first_line(error)}"
    if device == "cuda" and torch.version.cuda is None:
        return f"PyTorch {torch.__version__} is a build without CUDA"
    _say(Imported())
    if device == "cpu":
        return None
    try:
        torch.cuda.init()
    except RuntimeError as error:
        return f"PyTorch {torch.__version__} sees no GPU: {_first_line(error)}"
    return None


def _train(code: str, device: str) -> str | None:
    """Runs an episode for each line of input. Returns what prevented that, if anything."""
    from .episodes import Episodes

    training = importlib.import_module(f".{MODULES[code]}", __package__).Training
    try:
        episodes = Episodes(training, device)
        _say(episodes.prepared)
        for _ in sys.stdin:
            for message in episodes.run():
                _say(message)
    except RuntimeError as error:
        for words, reason in _OBSTACLES.items():
            if words in str(error):
                return f"{reason}: {_first_line(error)}"
        raise
    return None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]


def _say(message: Message) -> None:
    sys.stdout.write(codec.dumps(message) + "\n")  # in one write, as warnings share the pipe
    sys.stdout.flush()
