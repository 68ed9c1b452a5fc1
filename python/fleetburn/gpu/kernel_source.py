"""The CUDA kernels, as text for NVRTC. They include no header, so a host needs no toolkit."""

from importlib import resources


def kernel_source(name: str) -> str:
    return resources.files(__package__).joinpath(f"kernels/{name}.cu").read_text(encoding="utf-8")
