"""Plans what the role will do to a host, and checks it with a dry run before anything changes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from ...errors import UsageError
from . import files as driver_files
from .choice import DriverChoice, choose
from .files import PackageSources
from .host import DRIVER_PACKAGE_NAMES, DriverHost, DryRun, KernelModule, PackageListing
from .packages import PackageSelector, Selection
from .settings import DriverSettings

Command = tuple[str, ...]

_APT_INSTALL = (
    *("apt-get", "-q", "-o", "DPkg::Lock::Timeout=600", "-o", "Dpkg::Options::=--force-confold"),
    *("install", "--no-install-recommends", "--allow-downgrades"),
    *("--ignore-hold", "--allow-change-held-packages"),
)
_DNF_INSTALL = ("dnf", "install", "--refresh", "--allowerasing", "--setopt=install_weak_deps=0")


class PackageManager(Protocol):
    """Answers as a host's package manager would if these sources and files were in place."""

    def available(self, sources: PackageSources, pattern: str) -> PackageListing: ...

    def dry_run(
        self, sources: PackageSources, files: Mapping[str, str], command: Command
    ) -> DryRun: ...


@dataclass(frozen=True)
class PackageChange:
    """Holds the command that installs the packages, and what apt.yml or dnf.yml must do first."""

    command: Command
    resume_dpkg: bool = False
    unlock: tuple[str, ...] = ()  # dnf's version locks to delete
    reset_stream: bool = False
    enable_stream: str = ""


@dataclass(frozen=True)
class DriverPlan:
    settings: DriverSettings
    choice: DriverChoice
    selection: Selection
    previous: KernelModule | None
    boot_id: str
    gpus: int  # on the bus before the change
    is_controller: bool
    uses_apt: bool
    write: dict[str, str]  # each file's text, by its path
    delete: tuple[str, ...]
    key_url: str | None
    key_path: str | None
    install: PackageChange | None
    warnings: tuple[str, ...]

    @property
    def has_work(self) -> bool:
        return bool(self.write or self.delete or self.install)


def make_plan(
    settings: DriverSettings, host: DriverHost, manager: PackageManager, is_controller: bool = False
) -> DriverPlan:
    choice = choose(settings, host)
    selector = PackageSelector(settings, host, choice)
    sources = driver_files.sources_of(settings, host, choice)
    warnings: list[str] = []
    if not (selection := selector.select_installed()):
        listing = manager.available(sources, selector.pattern())
        selection = selector.select(listing, sources.url)
        warnings += _rollback_warnings(host, selection, listing)
    if not choice.image:
        _check_change(settings, host, selection, is_controller)
    elif not (host.chroot or host.container):  # those two may see another system's jobs
        _check_no_jobs(host, selection)
    files = sources.files | _pin(host, selection) | driver_files.system_files(host)
    install = (_apt if host.uses_apt else _dnf)(host, selection) if selection.wanted else None
    if install and not selection.epel:  # dnf cannot resolve DKMS until EPEL is added
        _check_dry_run(host, selection.module, manager.dry_run(sources, files, install.command))
    present = {path: file.text for path, file in host.files.items()}
    write = {p: text for p, text in files.items() if text and present.get(p) != text.strip()}
    fetch_key = install or driver_files.APT_SOURCES in write
    return DriverPlan(
        settings,
        choice,
        selection,
        host.loaded,
        host.boot_id,
        len(host.gpus),
        is_controller,
        host.uses_apt,
        write,
        tuple(path for path, text in files.items() if not text and path in present),
        sources.key_url if fetch_key else None,
        sources.key_path,
        install,
        tuple(warnings),
    )


def why_reload_cannot_work(host: DriverHost, selection: Selection) -> str | None:
    """Return the reason why only a reboot can load the new driver, if there is one."""
    if host.other_driver:
        return f"{host.other_driver} holds the GPUs"
    if host.running_kernel not in selection.kernels and host.loaded != selection.module:
        return f"the driver can be built only for the next kernel, {host.next_kernel.release}"
    return None


def _check_no_jobs(host: DriverHost, selection: Selection) -> None:
    if host.jobs and (host.loaded != selection.module or host.other_driver):
        raise UsageError(f"the driver must be replaced, but the GPUs are in use by {host.jobs}")


def _keeps_its_modules(host: DriverHost, selection: Selection) -> bool:
    """Return True if DKMS will build and sign nothing. A new DKMS package always rebuilds."""
    rebuilt = any(package.is_dkms_module for package in host.missing(selection.wanted))
    built = {kernel.release for kernel in host.kernels if kernel.module == selection.module}
    in_place = host.loaded == selection.module and built >= set(selection.kernels)
    return in_place and not (rebuilt or selection.unwanted or host.other_driver)


def _check_change(
    settings: DriverSettings, host: DriverHost, selection: Selection, is_controller: bool
) -> None:
    _check_no_jobs(host, selection)
    signing = host.signing
    if signing.required and not (signing.enrolled or _keeps_its_modules(host, selection)):
        raise UsageError(
            "Secure Boot lets the kernel load only signed modules, and the key that DKMS signs "
            f"with, {signing.certificate}, {'is not enrolled' if signing.exists else 'is missing'}"
            f". {'Enrol it' if signing.exists else 'Create it, enrol it'} with `mokutil --import` "
            "and confirm that at the console, or turn Secure Boot off"
        )
    if (
        is_controller
        and settings.reboot != "never"
        and (reason := why_reload_cannot_work(host, selection))
    ):
        raise UsageError(
            f"the host must reboot, since {reason}, but it is the machine that runs Ansible; set "
            "nvidia_driver_reboot: false, and reboot it yourself afterwards"
        )


def _check_dry_run(host: DriverHost, module: KernelModule, dry_run: DryRun) -> None:
    if dry_run.error:
        raise UsageError(f"the package manager cannot install the driver: {dry_run.error}")
    for package in dry_run.added:
        if re.fullmatch(r"kernel(-\w+)?-core", package.name) and "modules" not in package.name:
            raise UsageError(
                f"dnf would add {package.name} {package.version}, which would boot next without "
                "most of its modules; install the current kernel first"
            )
        if package.is_dkms_module and package.driver != module.version:
            raise UsageError(
                f"the distribution has retired branch {module.branch}, whose packages install "
                f"driver {package.driver}; choose that, or nvidia_driver_source: nvidia"
            )
    ours = {package.name for package in host.driver_packages}
    if lost := [n for n in dry_run.removed if n not in ours and not _belongs_to_driver(n)]:
        raise UsageError(
            f"the change would remove {', '.join(lost[:10])}, which depend on the present driver; "
            "remove them first"
        )
    held = {package.name for package in host.packages if package.held} - ours
    if moved := sorted(held & {*(p.name for p in dry_run.added), *dry_run.removed}):
        raise UsageError(f"the driver needs another version of {', '.join(moved)}, which is held")


def _belongs_to_driver(name: str) -> bool:
    """Decide by name alone, since the version of nvidia-kernel-common, for one, is a date."""
    site_tool = re.search("container|docker|cuda-toolkit|cuda-dev|cudnn|-fs|gds", name)
    pattern = f"{DRIVER_PACKAGE_NAMES}|glx-.*|update-glx|libxnvctrl.*"
    return bool(re.fullmatch(pattern, name)) and not site_tool


def _rollback_warnings(
    host: DriverHost, selection: Selection, listing: PackageListing
) -> list[str]:
    old = host.module_package
    if not old or old.driver == selection.module.version:
        return []
    if any((each.name, each.driver) == (old.name, old.driver) for each in listing.packages):
        return []
    return [f"the repositories do not offer the present driver, {old.driver}, for a rollback"]


def _pin(host: DriverHost, selection: Selection) -> dict[str, str]:
    if not host.uses_apt:
        return {}
    modules = (p for p in (*selection.wanted, *host.packages) if p.is_dkms_module)
    # Two repositories may offer the same driver. The module's package revision selects one.
    return driver_files.pin(next(modules).version, f"{selection.module.version}-*")


def _apt(host: DriverHost, selection: Selection) -> PackageChange:
    # In one transaction, apt downloads everything first and keeps what depends on a driver.
    wanted = [f"{package.name}={package.version}" for package in selection.wanted]
    unwanted = [f"{name}-" for name in selection.unwanted]
    return PackageChange((*_APT_INSTALL, *wanted, *unwanted), resume_dpkg=host.interrupted)


def _dnf(host: DriverHost, selection: Selection) -> PackageChange:
    wanted = [f"{package.name}-{package.version}" for package in selection.wanted]
    if selection.epel:
        wanted.append("dkms")
    return PackageChange(
        (*_DNF_INSTALL, *wanted),
        unlock=tuple(lock for lock in host.locks if _belongs_to_driver(lock.lstrip("*"))),
        reset_stream=host.stream not in ("", selection.stream),
        enable_stream="" if selection.stream == host.stream else selection.stream,
    )
