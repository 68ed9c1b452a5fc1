"""What the role will do to a host, worked out and rehearsed before anything changes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ...errors import UsageError
from . import files as driver_files
from .choice import Choice, choose
from .files import Sources
from .host import FAMILY, Host, Module, Offers, Rehearsal
from .packages import Selection, already_there, needs_of, select
from .settings import DriverSettings

Command = tuple[str, ...]

APT = ("apt-get", "-q", "-o", "DPkg::Lock::Timeout=600", "-o", "Dpkg::Options::=--force-confold")
_APT_INSTALL = ("install", "--no-install-recommends", "--allow-downgrades")
_PAST_HOLDS = ("--ignore-hold", "--allow-change-held-packages")


class Repositories(Protocol):
    """A host's package manager, as it would be with these sources and files."""

    def offers(self, sources: Sources, pattern: str) -> Offers: ...

    def rehearse(
        self, sources: Sources, files: Mapping[str, str], command: Command
    ) -> Rehearsal: ...


@dataclass(frozen=True)
class DriverPlan:
    settings: DriverSettings
    choice: Choice
    selection: Selection
    previous: Module | None
    boot_id: str
    gpus: int  # on the bus before the change
    is_controller: bool
    write: dict[str, str] = field(default_factory=dict)
    delete: tuple[str, ...] = ()
    key_url: str | None = None
    key_path: str | None = None
    commands: dict[str, Command] = field(default_factory=dict)  # named as in tasks/install.yml
    warnings: tuple[str, ...] = ()

    @property
    def has_work(self) -> bool:
        return bool(self.write or self.delete or self.commands)


def make_plan(
    settings: DriverSettings, host: Host, repositories: Repositories, is_controller: bool = False
) -> DriverPlan:
    choice = choose(settings, host)
    needs = needs_of(settings, host, choice)
    sources = driver_files.sources_of(settings, host, choice)
    warnings: list[str] = []
    if not (selection := already_there(needs, host, choice)):
        offers = repositories.offers(sources, needs.pattern(host))
        selection = select(needs, host, choice, offers, sources.url)
        warnings += _no_way_back(host, selection, offers)
    if not choice.image:
        _refuse_the_change(settings, host, selection, is_controller)
    elif not (host.chroot or host.container):  # which may see the jobs of another system
        _refuse_under_jobs(host, selection)
    files = sources.files | _pin(host, selection) | driver_files.system_files(host)
    commands = (_apt if host.uses_apt else _dnf)(host, selection)
    if commands and not selection.epel:  # without EPEL, nothing resolves yet
        rehearsal = repositories.rehearse(sources, files, commands["install"])
        _refuse_the_rehearsed(host, selection.module, rehearsal)
    there = {path: file.text for path, file in host.files.items()}
    write = {p: text for p, text in files.items() if text and there.get(p) != text.strip()}
    fetch_key = commands or driver_files.APT_SOURCES in write
    return DriverPlan(
        settings,
        choice,
        selection,
        host.loaded,
        host.boot_id,
        len(host.gpus),
        is_controller,
        write,
        tuple(path for path, text in files.items() if not text and path in there),
        sources.key_url if fetch_key else None,
        sources.key_path,
        commands,
        tuple(warnings),
    )


def why_reboot(host: Host, selection: Selection) -> str | None:
    """What no loading or unloading of modules can mend."""
    if host.rival:
        return f"{host.rival} has its GPUs"
    if host.running_kernel not in selection.kernels and host.loaded != selection.module:
        return f"the driver can be built only for its next kernel, {host.next_kernel.release}"
    return None


def _refuse_under_jobs(host: Host, selection: Selection) -> None:
    if host.jobs and (host.loaded != selection.module or host.rival):
        raise UsageError(f"its driver must be replaced, but its GPUs are in use by {host.jobs}")


def _keeps_its_modules(host: Host, selection: Selection) -> bool:
    """Then DKMS signs nothing. A new package rebuilds even the version that is loaded."""
    rebuilt = any(package.is_dkms_module for package in host.lacking(selection.wanted))
    built = {kernel.release for kernel in host.kernels if kernel.module == selection.module}
    in_place = host.loaded == selection.module and built >= set(selection.kernels)
    return in_place and not (rebuilt or selection.unwanted or host.rival)


def _refuse_the_change(
    settings: DriverSettings, host: Host, selection: Selection, is_controller: bool
) -> None:
    _refuse_under_jobs(host, selection)
    signing = host.signing
    if signing.required and not (signing.enrolled or _keeps_its_modules(host, selection)):
        raise UsageError(
            "Secure Boot lets its kernel load only signed modules, and the key that DKMS signs "
            f"with, {signing.certificate}, {'is not enrolled' if signing.exists else 'is missing'}"
            f". {'Enrol it' if signing.exists else 'Create it, enrol it'} with `mokutil --import` "
            "and confirm that at the console, or turn Secure Boot off"
        )
    if is_controller and settings.reboot != "never" and (reason := why_reboot(host, selection)):
        raise UsageError(
            f"it must reboot, since {reason}, but it is the machine that runs Ansible; set "
            "nvidia_driver_reboot: false, and reboot it yourself afterwards"
        )


def _refuse_the_rehearsed(host: Host, module: Module, rehearsal: Rehearsal) -> None:
    if rehearsal.error:
        raise UsageError(f"its package manager cannot install the driver: {rehearsal.error}")
    for package in rehearsal.added:
        if re.fullmatch(r"kernel(-\w+)?-core", package.name) and "modules" not in package.name:
            raise UsageError(
                f"dnf would add {package.name} {package.version}, which would boot next without "
                "most of its modules; install the current kernel first"
            )
        if package.is_dkms_module and package.driver != module.version:
            raise UsageError(
                f"its repositories have ended branch {module.branch}, whose packages now install "
                f"driver {package.driver}; choose that, or nvidia_driver_source: nvidia"
            )
    ours = {package.name for package in host.driver_packages}
    if lost := [n for n in rehearsal.removed if n not in ours and not _is_the_drivers(n)]:
        raise UsageError(
            f"the change would remove {', '.join(lost[:10])}, which depend on its present driver; "
            "remove them first"
        )
    held = {package.name for package in host.packages if package.held} - ours
    if moved := sorted(held & {*(p.name for p in rehearsal.added), *rehearsal.removed}):
        raise UsageError(f"the driver needs another version of {', '.join(moved)}, which is held")


def _is_the_drivers(name: str) -> bool:
    """Such as nvidia-kernel-common, whose version is a date. Not the tools that sites add."""
    added = re.search("container|docker|cuda-toolkit|cuda-dev|cudnn|-fs|gds", name)
    return bool(re.fullmatch(f"{FAMILY}|glx-.*|update-glx|libxnvctrl.*", name)) and not added


def _no_way_back(host: Host, selection: Selection, offers: Offers) -> list[str]:
    old = host.module_package
    if not old or old.driver == selection.module.version:
        return []
    if any((offer.name, offer.driver) == (old.name, old.driver) for offer in offers.offers):
        return []
    return [f"its repositories do not offer its present driver, {old.driver}, to go back to"]


def _pin(host: Host, selection: Selection) -> dict[str, str]:
    if not host.uses_apt:
        return {}
    modules = (p for p in (*selection.wanted, *host.packages) if p.is_dkms_module)
    # Two sources may have one driver. The module's own revision tells which is meant.
    return driver_files.pin(next(modules).version, f"{selection.module.version}-*")


def _apt(host: Host, selection: Selection) -> dict[str, Command]:
    if not selection.wanted:
        return {}
    # One transaction: all is downloaded first, and what depends on any driver stays.
    wanted = [f"{package.name}={package.version}" for package in selection.wanted]
    unwanted = [f"{name}-" for name in selection.unwanted]
    finish = ("dpkg", "--force-confold", "--configure", "--pending")
    return {
        **({"finish": finish} if host.interrupted else {}),
        "refresh": (*APT, "update"),
        "install": (*APT, *_APT_INSTALL, *_PAST_HOLDS, *wanted, *unwanted),
    }


def _dnf(host: Host, selection: Selection) -> dict[str, Command]:
    if not selection.wanted:
        return {}
    stream = selection.stream
    leave, enter = host.stream not in ("", stream), stream not in ("", host.stream)
    locks = [lock for lock in host.locks if _is_the_drivers(lock.lstrip("*"))]
    wanted = [f"{package.name}-{package.version}" for package in selection.wanted]
    options = ("--refresh", "--allowerasing", "--setopt=install_weak_deps=0")
    commands = {
        "epel": ("dnf", "install", "epel-release") * selection.epel,
        "unlock": ("dnf", "versionlock", "delete", *locks) * bool(locks),
        "reset": ("dnf", "module", "reset", "nvidia-driver") * leave,
        "stream": ("dnf", "module", "enable", f"nvidia-driver:{stream}") * enter,
        "remove": ("rpm", "--erase", "--nodeps", *selection.unwanted) * bool(selection.unwanted),
        "install": ("dnf", "install", *options, *wanted, *["dkms"] * selection.epel),
    }
    return {name: command for name, command in commands.items() if command}
