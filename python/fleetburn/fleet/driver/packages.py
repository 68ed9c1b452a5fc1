"""Which packages make up a driver on each platform, and at which versions."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...errors import UsageError
from ...model.driver_versions import is_release
from .choice import Choice
from .host import FAMILY, Host, Installed, Kernel, Module, Offer, Offers, Package
from .settings import DriverSettings, numbers

# One package, by each name that it has had. The first that is on offer is taken.
Names = tuple[str, ...]

# The tools that Debian builds apart from the driver, at whatever version.
_LOOSE = ("nvidia-persistenced", "nvidia-modprobe", "nvidia-settings", "nvidia-xconfig")
# These must match the driver, yet none of its packages depends on them.
_COMPANIONS = r"(nvidia-fabric-?manager|libnvidia-nscq|libnvsdm|nvidia-imex)(-[0-9]{3})?"


@dataclass(frozen=True)
class Needs:
    matching: tuple[Names, ...]  # at the driver's version; the kernel module comes first
    others: tuple[str, ...]

    def pattern(self, host: Host) -> str:
        """Every name worth asking the repositories for."""
        headers = [headers_of(host, kernel).name for kernel in host.kernels]
        matched = [f"{name}-matched" for name in headers]
        names = (*self.others, *headers, *matched, *_header_metapackages(host), "epel-release")
        return "|".join([FAMILY, *map(re.escape, names)])


@dataclass(frozen=True)
class Selection:
    module: Module
    kernels: tuple[str, ...]  # to build for
    wanted: tuple[Package, ...] = ()  # empty if nothing is missing
    unwanted: tuple[str, ...] = ()
    epel: bool = False  # must be added first, for DKMS
    stream: str = ""  # of dnf's module


def needs_of(settings: DriverSettings, host: Host, choice: Choice) -> Needs:
    branch, others = choice.branch, []
    matching = _driver(host, choice)
    if (host.distribution, choice.source) == ("debian", "distribution"):
        others.append("nvidia-persistenced")
    if not host.uses_apt:
        others += ["dkms", "python3-dnf-plugin-versionlock"]
    # NVIDIA dropped the branch from these names with 580. Ubuntu keeps it.
    companions = {m[1] for p in host.driver_packages if (m := re.fullmatch(_COMPANIONS, p.name))}
    companions = {name.replace("fabric-", "fabric") for name in companions}
    if choice.fabric_manager:
        companions |= {"nvidia-fabricmanager", "libnvidia-nscq"}
    if choice.fabric_manager and host.nvlink5:
        others += ["nvlsm", "infiniband-diags"]
    for name in sorted(companions):
        earlier = ("nvidia-fabric-manager",) * (name == "nvidia-fabricmanager")
        matching.append((name, f"{name}-{branch}", *earlier))
    if settings.cuda_toolkit:
        others.append(f"cuda-toolkit-{choice.cuda.replace('.', '-')}")
    if settings.cudnn:
        others.append(f"cudnn9-cuda-{numbers(choice.cuda)[0]}")
    return Needs(tuple(matching), tuple(others))


def _driver(host: Host, choice: Choice) -> list[Names]:
    """Compute only: the module, CUDA's and NVML's libraries, nvidia-smi and nvidia-persistenced."""
    branch, open_ = choice.branch, "-open" * (choice.kind == "open")
    if not host.uses_apt:
        module = f"kmod-nvidia{open_ or '-latest'}-dkms"
        return [(module,), ("nvidia-driver-cuda",), ("nvidia-persistenced",)]
    if (host.distribution, choice.source) == ("debian", "distribution"):
        return [(f"nvidia{open_}-kernel-dkms",), ("libcuda1",), ("nvidia-smi",)]
    if host.distribution == "debian":
        tools = ("nvidia-driver-cuda", "nvidia-smi")
        return [(f"nvidia-kernel{open_}-dkms",), ("libcuda1",), tools, ("nvidia-persistenced",)]
    if choice.source == "distribution":
        server = f"{branch}-server"
        names = (f"dkms-{server}{open_}", f"headless-{server}{open_}", f"utils-{server}")
        return [(f"nvidia-{name}",) for name in names]
    if branch >= 590:
        return [(f"nvidia-dkms{open_}",), ("libnvidia-compute",), ("nvidia-persistenced",)]
    return [
        (f"nvidia-dkms-{branch}{open_}",),
        (f"libnvidia-compute-{branch}",),
        (f"nvidia-utils-{branch}", f"libnvidia-compute-{branch}"),
        ("nvidia-persistenced", f"nvidia-compute-utils-{branch}"),
    ]


def headers_of(host: Host, kernel: Kernel) -> Package:
    if host.uses_apt:
        return Package(f"linux-headers-{kernel.release}", "0")
    release, _, variant = kernel.release.partition("+")
    name = f"kernel-{variant}-devel" if variant else "kernel-devel"
    return Package(name, "0:" + release.removesuffix(f".{host.machine}"))


def _header_metapackages(host: Host) -> dict[str, str]:
    """With these, a kernel that comes later brings its headers, and DKMS builds for it."""
    return {
        package.name.replace("image", "headers", 1): package.version
        for package in host.packages
        if re.fullmatch(r"linux-image-(?!unsigned|extra)[a-z].*", package.name)
    }


def already_there(needs: Needs, host: Host, choice: Choice) -> Selection | None:
    """Then no repository is asked, and a branch stays at the version that it has."""
    whole = [package for package in host.packages if package.whole]
    module = host.installed
    if not (
        module and is_release(module.version, choice.version) and _at(module.version, needs, whole)
    ):
        return None
    if not set(needs.others) <= {package.name for package in whole}:
        return None
    if not all(package.whole for package in host.driver_packages):
        return None
    kernels = _kernels_to_serve(host, choice)
    if not all(kernel.headers for kernel in kernels):
        return None
    return Selection(module, tuple(kernel.release for kernel in kernels))


def select(needs: Needs, host: Host, choice: Choice, offers: Offers, url: str) -> Selection:
    """`url` is that of NVIDIA's repository."""
    own = [offer for offer in offers.offers if _is_from(offer, host, choice, url)]
    trouble = f" ({offers.trouble})" if offers.trouble else ""
    version, wanted = _newest_complete(needs, host, choice, own, trouble)
    epel, names = False, {package.name for package in host.packages if package.whole}
    for name in needs.others:
        found = [p for p in (own if name in _LOOSE else offers.offers) if p.name == name]
        if found and (name not in names or name in _LOOSE):
            wanted.append(_newest(found))
        elif name == "dkms" and name not in names:
            epel = _can_add_epel(offers, trouble)
        elif name not in names:
            advice = "; nvidia_driver_source: nvidia does" * (
                name == "nvlsm" and choice.source == "distribution"
            )
            raise UsageError(f"its repositories do not offer {name}{advice}{trouble}")
    kernels, headers = _with_headers(host, choice, offers.offers, trouble)
    headers += _matched_headers(host, offers.offers)
    module = Module(version, choice.kind)
    unwanted = [p.name for p in host.driver_packages if _must_go(p, host, module, wanted, own)]
    plain = dict.fromkeys(Package(p.name, p.version) for p in (*headers, *wanted))
    return Selection(module, kernels, tuple(plain), tuple(unwanted), epel, _stream(choice, offers))


def _stream(choice: Choice, offers: Offers) -> str:
    """The branch's own, or the one that follows the newest. A mirror may have none."""
    names = {
        "open": (f"{choice.branch}-open", "open-dkms"),
        "proprietary": (f"{choice.branch}-dkms", "latest-dkms"),
    }
    return next((name for name in names[choice.kind] if name in offers.streams), "")


def _is_from(offer: Offer, host: Host, choice: Choice, url: str) -> bool:
    if not host.uses_apt:
        return True
    return same_url(offer.url, url) if choice.source == "nvidia" else not offer.flat


def same_url(one: str, other: str) -> bool:
    return re.sub("/+", "/", f"{one}/") == re.sub("/+", "/", f"{other}/")


def _newest(packages: Iterable[Package]) -> Package:
    return max(packages, key=lambda package: numbers(package.version))


def _one(version: str, names: Names, packages: Sequence[Package]) -> Package | None:
    for name in names:
        if found := [p for p in packages if p.name == name and p.driver == version]:
            return _newest(found)
    return None


def _at(version: str, needs: Needs, packages: Sequence[Package]) -> list[Package]:
    """All that must match, or nothing."""
    found = [_one(version, names, packages) for names in needs.matching]
    return [package for package in found if package] if all(found) else []


def _newest_complete(
    needs: Needs, host: Host, choice: Choice, offers: Sequence[Offer], trouble: str
) -> tuple[str, list[Package]]:
    """Fabric Manager, or Debian's open module, may lag behind the rest of a branch."""
    known: list[Package] = [*offers, *host.packages]
    modules = [package for package in known if package.name in needs.matching[0]]
    versions = sorted(
        {p.driver for p in modules if p.driver and is_release(p.driver, choice.version)},
        key=numbers,
    )
    if host.installed and host.installed.version in versions:
        versions.append(host.installed.version)
    for version in reversed(versions):
        if found := _at(version, needs, known):
            return version, found
    where = "NVIDIA's repository" if choice.source == "nvidia" else "its distribution"
    if versions:
        lacking = next(n for n in needs.matching if not _one(versions[-1], n, known))
        raise UsageError(
            f"{where} has driver {versions[-1]}, but no {lacking[0]} to match{trouble}"
        )
    others = {p.driver for p in offers if p.driver and p.is_dkms_module}
    near = {version for version in others if numbers(version)[0] == choice.branch}
    shown = ", ".join(sorted(near or {version[:3] for version in others}, key=numbers))
    advice = "; nvidia_driver_source: nvidia has more" * (choice.source == "distribution")
    raise UsageError(
        f"{where} has no driver {choice.version} with {choice.kind} modules; it has "
        f"{shown or 'none'}{advice}{trouble}"
    )


def _can_add_epel(offers: Offers, trouble: str) -> bool:
    if not any(offer.name == "epel-release" for offer in offers.offers):
        raise UsageError(f"its repositories do not offer dkms; enable EPEL on it{trouble}")
    return True


def _kernels_to_serve(host: Host, choice: Choice) -> list[Kernel]:
    running = [host.kernel] if host.kernel and not choice.image else []
    return list(dict.fromkeys([host.next_kernel, *running]))


def _with_headers(
    host: Host, choice: Choice, offers: Sequence[Offer], trouble: str
) -> tuple[tuple[str, ...], list[Package]]:
    """The running kernel may go without, if another boots next."""
    kernels, headers = [], []
    for kernel in _kernels_to_serve(host, choice):
        wanted = headers_of(host, kernel)
        found = [o for o in offers if o.name == wanted.name and wanted.version in ("0", o.version)]
        if kernel.headers or found:
            kernels.append(kernel.release)
            headers += [] if kernel.headers else [_newest(found)]
        elif kernel == host.next_kernel:
            raise UsageError(
                f"its repositories have no headers for its kernel {kernel.release} "
                f"({wanted.name}), so no module can be built; install them, or a current "
                f"kernel{trouble}"
            )
    names = {package.name for package in host.packages}
    for name, version in _header_metapackages(host).items():
        if name not in names and (found := [offer for offer in offers if offer.name == name]):
            headers.append(_newest([offer for offer in found if offer.version == version] or found))
    return tuple(kernels), headers


def _matched_headers(host: Host, offers: Sequence[Offer]) -> list[Package]:
    """EPEL's DKMS needs kernel-devel-matched, which needs the kernel-core of its own version.

    Left to dnf, that is the newest. It would boot next, without the modules for its network.
    """
    names, chosen = {package.name for package in host.packages}, []
    if host.uses_apt or "dkms" in names:
        return []
    kernels = (headers_of(host, kernel) for kernel in (host.next_kernel, *host.kernels))
    fitting = [Package(f"{headers.name}-matched", headers.version) for headers in kernels]
    offered = {Package(offer.name, offer.version) for offer in offers}
    for name in sorted({p.name for p in fitting} & {p.name for p in offered} - names):
        if not (found := [p for p in fitting if p.name == name and p in offered]):
            raise UsageError(
                f"DKMS needs {name}, which its repositories have for none of its kernels, so dnf "
                "would add part of a newer kernel; install that package, or a current kernel"
            )
        chosen.append(found[0])
    return chosen


def _must_go(
    package: Installed,
    host: Host,
    module: Module,
    wanted: Sequence[Package],
    offers: Sequence[Offer],
) -> bool:
    """What the package manager would leave behind. It moves or removes the rest by itself."""
    name = package.name.partition(":")[0]
    if name in _LOOSE or any(other.name == name for other in wanted):
        return False
    if re.fullmatch(_COMPANIONS, name) or package.is_prebuilt_module:
        return True
    if not host.uses_apt:
        return False
    # Beside prebuilt modules that is the source's package, which DKMS needs for the same kind.
    other_kind = host.installed and host.installed.kind != module.kind
    if package == host.module_package and (package.is_dkms_module or other_kind):
        return True
    if package.driver == module.version:
        return False
    branch = re.search(r"-([0-9]{3})(-|$)", name)
    renamed = bool(branch and (int(branch[1]) != module.branch or "firmware" in name))
    return renamed or not _one(module.version, (name,), offers)
