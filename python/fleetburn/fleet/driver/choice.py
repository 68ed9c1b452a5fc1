"""Chooses a host's branch, modules and source, and refuses what cannot work on it."""

from dataclasses import dataclass

from ...errors import UsageError
from .host import Gpu, Host
from .settings import OLDEST_BRANCH, DriverSettings, Kind, Source, numbers

DEFAULT_BRANCH = 580  # long-lived, and the only one for everything from Maxwell to Blackwell
_DEBIAN_BRANCH = 535
_OPEN_BY_DEFAULT, _OPEN_ONLY = 560, 615

# Each platform's folder in NVIDIA's repository.
_PLATFORMS = {
    ("ubuntu", "22.04"): "ubuntu2204",
    ("ubuntu", "24.04"): "ubuntu2404",
    ("debian", "12"): "debian12",
    **{(name, "9"): "rhel9" for name in ("rhel", "rocky", "almalinux")},
}
_MACHINES = {"x86_64": "x86_64", "aarch64": "sbsa"}

# The CUDA release that came with each branch, and the first branch for each major release.
_CUDA = {525: "12.0", 535: "12.2", 550: "12.4", 560: "12.6", 570: "12.8", 575: "12.9"}
_CUDA |= {580: "13.0", 590: "13.1", 595: "13.2"}
_CUDA_NEEDS = {12: 525, 13: 580}


@dataclass(frozen=True)
class Generation:
    name: str
    first: int = OLDEST_BRANCH
    last: int = 999
    only: Kind | None = None


_BEFORE_TURING = Generation("Maxwell, Pascal or Volta", last=580, only="proprietary")


def generation(gpu: Gpu) -> Generation:
    """PCI device IDs rise with time. One newer than any known is taken for the latest."""
    if gpu.device < 0x1340:
        return Generation("Kepler or older", last=470)
    if gpu.device < 0x1E00:
        return _BEFORE_TURING
    if 0x2340 <= gpu.device < 0x2380:
        return Generation("Grace Hopper", first=535, only="open")
    if gpu.device < 0x2900:
        return Generation("Turing to Hopper")
    if gpu.device >= 0x3000 or 0x2E00 <= gpu.device < 0x2F00:
        return Generation("Blackwell Ultra, GB10 or newer", first=580, only="open")
    return Generation("Blackwell", first=570, only="open")


@dataclass(frozen=True)
class Choice:
    version: str  # a branch, or more of a version
    kind: Kind
    source: Source
    platform: str  # these two as NVIDIA's repository names them
    machine: str
    image: bool
    fabric_manager: bool
    cuda: str  # for the toolkit and cuDNN

    @property
    def branch(self) -> int:
        return numbers(self.version)[0]


def choose(settings: DriverSettings, host: Host) -> Choice:
    release = host.release if host.distribution == "ubuntu" else host.release.partition(".")[0]
    platform = _PLATFORMS.get((host.distribution, release))
    if not platform or host.machine not in _MACHINES:
        raise UsageError(
            f"it runs {host.distribution} {host.release} on {host.machine}; the role is for Ubuntu "
            "22.04 and 24.04, Debian 12, and RHEL, Rocky or AlmaLinux 9, on x86_64 or aarch64"
        )
    image = host.chroot if settings.image is None else settings.image
    _refuse_the_host(host, image)
    source = _source(settings, host)
    version = settings.version or _default_version(host, source)
    branch = numbers(version)[0]
    for gpu in host.gpus:
        _refuse_the_branch(gpu, branch)
    switched = host.nvswitch or host.nvlink5
    if settings.fabric_manager and not (switched or image):
        raise UsageError(
            "nvidia_driver_fabric_manager is true, but it has no NVSwitch, without which Fabric "
            "Manager does not start"
        )
    fabric_manager = switched if settings.fabric_manager is None else settings.fabric_manager
    if fabric_manager and (host.distribution, source) == ("debian", "distribution"):
        raise UsageError(
            "it needs Fabric Manager, which Debian does not have; set nvidia_driver_source: nvidia"
        )
    kind, cuda = _kind(settings, host, branch), _cuda(settings, host, branch)
    machine = _MACHINES[host.machine]
    return Choice(version, kind, source, platform, machine, image, fabric_manager, cuda)


def _refuse_the_host(host: Host, image: bool) -> None:
    for_an_image = "to prepare an image, set nvidia_driver_image: true"
    if host.runfile:
        raise UsageError(
            "its driver came from NVIDIA's .run installer, whose files packages would mix with; "
            "run nvidia-uninstall on it first"
        )
    if host.driver_container:
        raise UsageError("a container, such as the GPU Operator's, provides its driver")
    if host.container and not image:
        raise UsageError(f"it is a container, whose driver is its host's; {for_an_image}")
    if not (host.gpus or image):
        raise UsageError(f"it has no NVIDIA GPU on its PCI bus, or only under vfio; {for_an_image}")
    if not host.kernels:
        raise UsageError("it has no kernel in /lib/modules to build a driver for")


def _source(settings: DriverSettings, host: Host) -> Source:
    if not host.uses_apt:
        if settings.source == "distribution":
            raise UsageError("on Enterprise Linux the only nvidia_driver_source is nvidia")
        return "nvidia"
    if settings.source or settings.mirror:
        return settings.source or "nvidia"
    package = host.module_package
    if host.distribution == "debian":  # which has one branch, older than any of NVIDIA's for it
        version = settings.version or (package and package.driver)
        from_archive = not version or numbers(version)[0] <= _DEBIAN_BRANCH
    elif package:
        from_archive = "-server" in package.name or "ubuntu0." in package.version
    else:
        from_archive = not host.nvlink5  # whose nvlsm only NVIDIA has
    return "distribution" if from_archive else "nvidia"


def _default_version(host: Host, source: Source) -> str:
    if (host.distribution, source) == ("debian", "distribution"):
        return str(_DEBIAN_BRANCH)
    if host.installed and host.installed.branch >= OLDEST_BRANCH:
        return str(host.installed.branch)
    return str(DEFAULT_BRANCH)


def _described(gpu: Gpu) -> str:
    return f"its GPU {gpu.address} (10de:{gpu.device:04x}, {generation(gpu).name})"


def _refuse_the_branch(gpu: Gpu, branch: int) -> None:
    first, last = generation(gpu).first, generation(gpu).last
    if last < OLDEST_BRANCH:
        raise UsageError(f"{_described(gpu)} is too old for any driver that runs CUDA 12")
    if not first <= branch <= last:
        needs = f"{first} or newer" if branch < first else f"{last} or older"
        raise UsageError(
            f"{_described(gpu)} needs branch {needs}, not {branch}; set nvidia_driver_version"
        )


def _kind(settings: DriverSettings, host: Host, branch: int) -> Kind:
    reasons: dict[Kind, str] = {
        only: f"{_described(gpu)} needs the {only} modules"
        for gpu in host.gpus
        if (only := generation(gpu).only)
    }
    if branch >= _OPEN_ONLY:
        reasons["open"] = f"branch {branch} has only open modules"
    if settings.modules:
        reasons.setdefault(settings.modules, f"nvidia_driver_modules is {settings.modules}")
    if len(reasons) > 1:
        raise UsageError(", but ".join(reasons.values()))
    if reasons:
        return next(iter(reasons))
    if host.installed:  # so that an upgrade changes one thing
        return host.installed.kind
    return "open" if branch >= _OPEN_BY_DEFAULT else "proprietary"


def _cuda(settings: DriverSettings, host: Host, branch: int) -> str:
    old = next((gpu for gpu in host.gpus if generation(gpu) == _BEFORE_TURING), None)
    asked = numbers(settings.cuda_toolkit or "")
    if asked and branch < (first := _CUDA_NEEDS.get(asked[0], max(_CUDA) + 1)):
        raise UsageError(f"CUDA {asked[0]} needs branch {first} or newer, not {branch}")
    if asked and asked[0] > 12 and old:
        raise UsageError(f"CUDA {asked[0]} does not run on {_described(old)}; choose 12")
    major = asked[0] if asked else 12 if old else None
    fitting = [c for b, c in _CUDA.items() if b <= branch and major in (None, numbers(c)[0])]
    return (settings.cuda_toolkit or "") if len(asked) > 1 or not fitting else fitting[-1]
