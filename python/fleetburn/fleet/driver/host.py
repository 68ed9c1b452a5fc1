"""What the `driver` module says of a host."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...errors import FormatError
from .settings import Kind, numbers

# The names that a driver's packages have. The container toolkit's look the same, but not its
# versions.
FAMILY = r"(kmod-|firmware-|xserver-xorg-video-|lib[a-z0-9]*-|lib)?nvidia.*|libcuda(1|debugger1)"
FAMILY += r"|cuda-drivers.*|libnv(sdm|cuvid|optix).*"
_PREBUILT = r"linux-(modules|objects)-nvidia-[0-9]{3}-.*|kmod-nvidia(-open)?(-[0-9]{3}\..*)?"
# These may have a process on a GPU, and are no one's job.
_HOUSEKEEPERS = ("nvidia-", "nv-", "dcgm")


@dataclass(frozen=True)
class Module:
    version: str
    kind: Kind

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9]{3}(\.[0-9]{1,4}){1,3}", self.version):
            raise FormatError("a kernel module has no usable version")

    def __str__(self) -> str:
        return f"{self.version} ({self.kind})"

    @property
    def branch(self) -> int:
        return numbers(self.version)[0]


@dataclass(frozen=True)
class Package:
    name: str
    version: str  # as the package manager spells it

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.+:~^-]* \w[\w.+:~^-]*", f"{self.name} {self.version}"):
            raise FormatError("a package has no usable name or version")

    @property
    def driver(self) -> str | None:
        """The version of the driver that it is a part of."""
        found = re.match(r"(?:[0-9]+:)?([0-9]{3}(\.[0-9]+){1,2})(-|$)", self.version)
        return found[1] if found and re.fullmatch(FAMILY, self.name.partition(":")[0]) else None

    @property
    def is_prebuilt_module(self) -> bool:
        """Ubuntu's have their kernel's version, and not the driver's."""
        return bool(re.fullmatch(_PREBUILT, self.name))

    @property
    def is_dkms_module(self) -> bool:
        return bool(self.driver) and "dkms" in self.name and "no-dkms" not in self.name


@dataclass(frozen=True)
class Installed(Package):
    held: bool = False
    whole: bool = True  # not after a failed build, or an installation that was cut short


@dataclass(frozen=True)
class Offer(Package):
    url: str = ""
    flat: bool = False


@dataclass(frozen=True)
class Gpu:
    address: str
    device: int
    driver: str = ""


@dataclass(frozen=True)
class Kernel:
    release: str
    headers: bool = False
    initramfs_written: float | None = None
    module: Module | None = None
    built: float = 0  # when that module was written


@dataclass(frozen=True)
class Signing:
    required: bool = False
    certificate: str = ""  # the one that DKMS signs with
    exists: bool = False
    enrolled: bool = False


@dataclass(frozen=True)
class Build:
    name: str
    version: str
    log: str = ""
    error: str = ""


@dataclass(frozen=True)
class User:
    pid: int
    name: str


@dataclass(frozen=True)
class Repository:
    url: str
    suite: str = ""
    components: tuple[str, ...] = ()
    options: str = ""


@dataclass(frozen=True)
class File:
    text: str
    written: float


@dataclass(frozen=True)
class Host:
    distribution: str
    release: str
    running_kernel: str
    kernels: tuple[Kernel, ...]
    codename: str = ""
    machine: str = "x86_64"
    boot_id: str = ""
    chroot: bool = False
    container: bool = False
    default_kernel: str = ""  # where the boot loader says
    gpus: tuple[Gpu, ...] = ()
    nvswitch: bool = False
    nvlink5: bool = False
    loaded: Module | None = None
    loaded_names: tuple[str, ...] = ()
    users: tuple[User, ...] = ()
    runfile: bool = False
    driver_container: bool = False
    signing: Signing = Signing()
    builds: tuple[Build, ...] = ()
    enabled: tuple[str, ...] = ()
    active: tuple[str, ...] = ()
    files: dict[str, File] = field(default_factory=dict)
    packages: tuple[Installed, ...] = ()
    sources: tuple[Repository, ...] = ()  # but for the role's own
    interrupted: bool = False  # dpkg was
    stream: str = ""
    locks: tuple[str, ...] = ()

    @property
    def uses_apt(self) -> bool:
        return self.distribution in ("debian", "ubuntu")

    @property
    def driver_packages(self) -> list[Installed]:
        return [p for p in self.packages if p.driver or p.is_prebuilt_module]

    def lacking(self, wanted: Iterable[Package]) -> list[Package]:
        there = {(package.name, package.version) for package in self.packages if package.whole}
        return [package for package in wanted if (package.name, package.version) not in there]

    @property
    def module_package(self) -> Installed | None:
        """The one that tells which driver is installed.

        Ubuntu ends a branch with empty packages that depend on a newer one, so the newest counts.
        """
        parts = [p for p in self.packages if p.driver]
        parts.sort(key=lambda p: (numbers(p.driver or ""), numbers(p.name)), reverse=True)
        found = [p for p in parts if p.is_dkms_module]
        found += [p for p in parts if p.name.startswith("kmod-") or "kernel-source" in p.name]
        return found[0] if found else None

    @property
    def installed(self) -> Module | None:
        if not (package := self.module_package):
            return None
        return Module(package.driver or "", "open" if "open" in package.name else "proprietary")

    @property
    def next_kernel(self) -> Kernel:
        return max(
            self.kernels, key=lambda k: (k.release == self.default_kernel, numbers(k.release))
        )

    @property
    def kernel(self) -> Kernel | None:
        """The running one, unless it has been removed or is a chroot's host's."""
        return next((k for k in self.kernels if k.release == self.running_kernel), None)

    @property
    def jobs(self) -> str:
        jobs = [user for user in self.users if not user.name.startswith(_HOUSEKEEPERS)]
        return ", ".join(f"{job.name} (process {job.pid})" for job in jobs[:5])

    @property
    def rival(self) -> str | None:
        """Another driver that has a GPU, such as nouveau. It may have the console too."""
        return next((gpu.driver for gpu in self.gpus if gpu.driver not in ("", "nvidia")), None)


@dataclass(frozen=True)
class Offers:
    offers: tuple[Offer, ...]
    trouble: str = ""  # in reading a repository
    streams: tuple[str, ...] = ()  # of dnf's module nvidia-driver


@dataclass(frozen=True)
class Rehearsal:
    error: str = ""
    removed: tuple[str, ...] = ()
    added: tuple[Package, ...] = ()  # or replaced


@dataclass(frozen=True)
class Proof:
    right: tuple[str, ...]
    problems: tuple[str, ...]
