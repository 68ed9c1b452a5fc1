"""Composes the files that the role writes on a host. An empty text stands for no file."""

import re
from dataclasses import dataclass

from .choice import DriverChoice
from .host import DriverHost, Repository
from .packages import same_url
from .settings import DriverSettings

NVIDIA = "https://developer.download.nvidia.com/compute/cuda/repos"

APT_SOURCES = "/etc/apt/sources.list.d/fleetburn-nvidia.list"
APT_PIN = "/etc/apt/preferences.d/00-fleetburn-nvidia"  # the first pin that matches counts
DNF_SOURCES = "/etc/yum.repos.d/fleetburn-nvidia.repo"
BLACKLIST = "/etc/modprobe.d/fleetburn-nouveau.conf"
AT_BOOT = "/etc/modules-load.d/fleetburn-nvidia.conf"
PERSISTENCE = "/etc/systemd/system/nvidia-persistenced.service.d/fleetburn.conf"
PATHS = (APT_SOURCES, APT_PIN, DNF_SOURCES, BLACKLIST, AT_BOOT, PERSISTENCE)

_HEADING = "# Written by the Ansible role fleetburn.gpu.nvidia_driver."
_PINNED = "*nvidia* libcuda* libnv* cuda-drivers*"
_COMPONENTS = {
    "debian": ("contrib", "non-free", "non-free-firmware"),
    "ubuntu": ("restricted", "multiverse"),
}


@dataclass(frozen=True)
class PackageSources:
    url: str  # NVIDIA's repository, or its mirror
    files: dict[str, str]
    key_url: str | None = None
    key_path: str | None = None


def sources_of(settings: DriverSettings, host: DriverHost, choice: DriverChoice) -> PackageSources:
    url = _expand(re.sub(r"/repos$", "/repos/$distro/$arch", settings.mirror or NVIDIA), choice)
    own_key = _expand(settings.key or "", choice)
    # apt refuses a source that is listed twice with different keys.
    listed = any(same_url(source.url, url) for source in host.sources)
    add = not listed and bool(choice.source == "nvidia" or settings.cuda_toolkit or settings.cudnn)
    if not host.uses_apt:
        lines = ["[fleetburn-nvidia]", "name=NVIDIA CUDA", f"baseurl={url}", "gpgcheck=1"]
        lines += [f"gpgkey={own_key or f'{url}/D42D0685.pub'}", "skip_if_unavailable=0"]
        return PackageSources(url, {DNF_SOURCES: _text(*lines) if add else ""})
    lines = _non_free_sources(host)
    if not add:
        return PackageSources(url, {APT_SOURCES: _text(*lines)})
    key_url = own_key or f"{url}/cuda-archive-keyring.gpg"
    # apt tells a binary key from an armoured one by its name.
    key = f"/usr/share/keyrings/fleetburn-nvidia.{'gpg' if key_url.endswith('.gpg') else 'asc'}"
    text = _text(*lines, f"deb [signed-by={key}] {url}/ /")
    return PackageSources(url, {APT_SOURCES: text}, key_url, key)


def _expand(url: str, choice: DriverChoice) -> str:
    return url.replace("$distro", choice.platform).replace("$arch", choice.machine)


def _non_free_sources(host: DriverHost) -> list[str]:
    """Return apt sources for the driver's components, from the mirrors that the host uses.

    A suite gets none if one of its mirrors already has all of these components.
    """
    lines = []
    for pocket in ("", "-updates", "-security"):
        suite = [source for source in host.sources if source.suite == host.codename + pocket]
        archives = [source for source in suite if _may_be_the_archive(host, source)]
        missing = {source: _missing_components(host, source, suite) for source in archives}
        for source, components in missing.items() if all(missing.values()) else ():
            options = f"[{source.options}] " if source.options else ""
            lines.append(f"deb {options}{source.url} {source.suite} {' '.join(components)}")
    return list(dict.fromkeys(lines))


def _missing_components(host: DriverHost, source: Repository, suite: list[Repository]) -> list[str]:
    present = {c for other in suite if same_url(other.url, source.url) for c in other.components}
    return [component for component in _COMPONENTS[host.distribution] if component not in present]


def _may_be_the_archive(host: DriverHost, source: Repository) -> bool:
    keyring = f"/{host.distribution}-archive-keyring"
    own_key = "signed-by" in source.options and keyring not in source.options
    return "main" in source.components and not own_key and "@" not in source.url


def pin(*versions: str) -> dict[str, str]:
    """Pin the driver's dependencies to its version. A priority over 1000 lets apt downgrade."""
    stanzas = [
        f"\nPackage: {_PINNED}\nPin: version {version}\nPin-Priority: {1002 - rank}"
        for rank, version in enumerate(versions)
    ]
    return {APT_PIN: _text(*stanzas)}


def system_files(host: DriverHost) -> dict[str, str]:
    return {
        BLACKLIST: _text("blacklist nouveau", "blacklist nova_core", "options nouveau modeset=0"),
        # A container or a job without root cannot load the modules itself.
        AT_BOOT: _text(*modules_to_load(host)),
        # Ubuntu's unit stops when nothing needs it, and leaves persistence mode off.
        PERSISTENCE: _text(
            "[Unit]",
            "StopWhenUnneeded=false",
            "[Service]",
            "TimeoutStartSec=300",
            "ExecStartPost=-/usr/bin/nvidia-smi --persistence-mode=1",
        ),
    }


def modules_to_load(host: DriverHost) -> list[str]:
    return ["nvidia", "nvidia-uvm", "ib_umad"] if host.nvlink5 else ["nvidia", "nvidia-uvm"]


def _text(*lines: str) -> str:
    return "\n".join([_HEADING, *lines, ""]) if lines else ""
