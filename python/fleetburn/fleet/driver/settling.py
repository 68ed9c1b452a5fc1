"""What follows the packages: modules, holds, services, the reboot and the verdict.

Each is decided from the host as it is by then, so a run that was cut short is finished by the next.
"""

from dataclasses import dataclass, fields

from . import files as driver_files
from .host import Host, Kernel, Proof
from .plan import Command, DriverPlan, why_reboot

# In the order in which they start. The role stops all of them to replace the module.
SERVICES = ("nvidia-persistenced", "nvidia-fabricmanager", "nvidia-imex", "nvidia-dcgm")
# Those that use others come first.
_MODULES = ("nvidia_fs", "nvidia_peermem", "nvidia_drm", "nvidia_modeset", "nvidia_uvm", "nvidia")


@dataclass(frozen=True)
class Settling:
    """The commands of each task in tasks/settle.yml."""

    hold: tuple[Command, ...] = ()
    build: tuple[Command, ...] = ()
    initramfs: tuple[Command, ...] = ()
    enable: tuple[Command, ...] = ()
    unload: tuple[Command, ...] = ()
    load: tuple[Command, ...] = ()
    start: tuple[Command, ...] = ()

    @property
    def steps(self) -> list[str]:
        return [step.name for step in fields(self) if getattr(self, step.name)]


@dataclass(frozen=True)
class DriverResult:
    """The fact `nvidia_driver_result`."""

    previous: str | None = None
    wanted: str | None = None
    installed: str | None = None
    loaded: str | None = None
    modules: str | None = None
    source: str | None = None
    changed: bool = False
    rebooted: bool = False
    reboot_needed: bool = False
    gpus_proved: int = 0
    simulated: bool = False


def settling(plan: DriverPlan, host: Host, install_failed: bool = False) -> Settling:
    loose = [p.name for p in host.driver_packages if p.driver and not p.held]
    holder = ("apt-mark", "hold") if host.uses_apt else ("dnf", "versionlock", "add")
    hold = ((*holder, *loose),) * bool(loose)
    if install_failed:
        return Settling(hold)
    module, unbuilt = plan.selection.module, _unbuilt(plan, host)
    source = [f"{b.name}/{b.version}" for b in host.builds if b.version == module.version][:1]
    services = _needed_services(plan)
    return Settling(
        hold,
        tuple(("dkms", "install", "--force", s, "-k", k.release) for k in unbuilt for s in source),
        tuple(_initramfs(host, k) for k in host.kernels if _initramfs_is_stale(plan, host, k)),
        # Unlike `enable`, this also takes Ubuntu's unit, which has no section for installing.
        tuple(
            ("systemctl", "add-wants", "multi-user.target", f"{name}.service")
            for name in services
            if name not in host.enabled
        ),
        *_activation(plan, host, services),
    )


def has_work(plan: DriverPlan, host: Host) -> bool:
    return bool(plan.has_work or settling(plan, host).steps or reboot_ahead(plan, host))


def _needed_services(plan: DriverPlan) -> tuple[str, ...]:
    return SERVICES[: 1 + plan.choice.fabric_manager]


def _unbuilt(plan: DriverPlan, host: Host) -> list[Kernel]:
    """The packages may have brought a newer kernel along."""
    releases = (*plan.selection.kernels, host.next_kernel.release)
    return [k for k in host.kernels if k.release in releases and k.module != plan.selection.module]


def _initramfs_is_stale(plan: DriverPlan, host: Host, kernel: Kernel) -> bool:
    """It may hold nouveau without the blacklist, or the last driver's module."""
    if kernel.initramfs_written is None:
        # dracut leaves none when /boot is full, and the host would not come back from a reboot.
        return kernel.release == host.default_kernel
    if kernel.release not in (*plan.selection.kernels, host.next_kernel.release):
        return False
    blacklist = host.files.get(driver_files.BLACKLIST)
    newest = max(kernel.built, blacklist.written if blacklist else 0)
    return kernel.initramfs_written < newest or kernel in _unbuilt(plan, host)


def _initramfs(host: Host, kernel: Kernel) -> Command:
    if host.uses_apt:
        return ("update-initramfs", "-u", "-k", kernel.release)
    return ("dracut", "--force", f"/boot/initramfs-{kernel.release}.img", kernel.release)


def _activation(
    plan: DriverPlan, host: Host, services: tuple[str, ...]
) -> tuple[tuple[Command, ...], ...]:
    """What unloads, what loads and what starts."""
    swap = host.loaded != plan.selection.module
    if plan.choice.image or why_reboot(host, plan.selection) or (swap and host.jobs):
        return (), (), ()
    if swap and _reboots_anyway(plan):
        return (), (), ()
    stop = [name for name in reversed(SERVICES) if swap and name in host.active]
    remove = [name for name in _MODULES if swap and name in host.loaded_names]
    unload = [("systemctl", "stop", *stop)] * bool(stop) + [("rmmod", *remove)] * bool(remove)
    names = [*driver_files.modules_to_load(host), *(n.replace("_", "-") for n in reversed(remove))]
    idle = [n for n in SERVICES if n in stop or (n in services and n not in host.active)]
    if driver_files.PERSISTENCE in plan.write and SERVICES[0] not in idle:
        idle.insert(0, SERVICES[0])
    # Also beside a loaded driver: Fabric Manager does not start without ib_umad.
    load = [("modprobe", "--all", *dict.fromkeys(names))] * bool(swap or idle)
    start = [("systemctl", "daemon-reload"), ("systemctl", "restart", *idle)] * bool(idle)
    return tuple(unload), tuple(load), tuple(start)


def _reboots_anyway(plan: DriverPlan) -> bool:
    return plan.settings.reboot == "always" and not plan.is_controller


def reboot_ahead(plan: DriverPlan, host: Host) -> str | None:
    """What is known before the change. That a module stays loaded shows only later."""
    if plan.choice.image:
        return None
    if reason := why_reboot(host, plan.selection):
        return reason
    due = host.loaded != plan.selection.module and _reboots_anyway(plan)
    return "nvidia_driver_reboot is always" if due else None


def reason_to_reboot(plan: DriverPlan, host: Host) -> str | None:
    if plan.choice.image or _unbuilt(plan, host) or host.boot_id != plan.boot_id:
        return None
    if reason := reboot_ahead(plan, host):
        return reason
    if host.loaded and host.loaded != plan.selection.module:
        return f"{host.loaded} is still loaded"
    return None


def bar_to_reboot(plan: DriverPlan, host: Host) -> str | None:
    if host.jobs:
        return f"Its GPUs are in use by {host.jobs}: run this again when they are free"
    if plan.is_controller:
        return "It is the machine that runs Ansible: reboot it, and run this again"
    if plan.settings.reboot == "never":
        return "Reboot it and run this again, or set nvidia_driver_reboot: true"
    return None


def complaint(plan: DriverPlan, host: Host, failure: str, loading: str) -> str | None:
    """Why the driver is not in working order. The last two are the words of failed commands."""
    module, unbuilt = plan.selection.module, _unbuilt(plan, host)
    build = next((b for b in host.builds if b.version == module.version), None)
    if unbuilt and build and build.error:
        return (
            f"DKMS could not compile driver {module} for kernel {unbuilt[0].release}: "
            f"{build.error}. See {build.log}; a newer driver may know this kernel"
        )
    if failure:
        return f"installing driver {module} failed: {failure}"
    if host.installed != module:
        return f"driver {module} is not installed, but {host.installed or 'none'}"
    if unbuilt:
        return f"DKMS built no module {module} for kernel {unbuilt[0].release}; see `dkms status`"
    if plan.choice.image:
        return None
    if reason := reason_to_reboot(plan, host):
        advice = bar_to_reboot(plan, host) or "It did not do so"
        return f"driver {module} is installed, but it needs a reboot, since {reason}. {advice}"
    if host.loaded != module or host.rival:
        return f"driver {module} is built, but {_why_not_loaded(host, loading)}"
    if idle := [n for n in _needed_services(plan) if n not in host.active]:
        return (
            f"driver {module} is loaded, but {idle[0]} does not run; see `journalctl -u {idle[0]}`"
        )
    return None


def _why_not_loaded(host: Host, loading: str) -> str:
    if host.loaded or host.rival:
        return f"{host.rival or host.loaded} was loaded at boot; its initramfs may be another one"
    if "Key was rejected" in loading or "Required key" in loading:
        return f"Secure Boot refused its signature; enrol {host.signing.certificate}"
    return f"kernel {host.running_kernel} did not load it: {loading or 'see `dmesg`'}"


def complaint_of_proof(proof: Proof, plan: DriverPlan, host: Host) -> str | None:
    if proof.problems:
        return f"its driver is loaded, but does not compute: {'; '.join(proof.problems)}"
    if len(host.gpus) < plan.gpus:
        return f"it had {plan.gpus} GPUs on its PCI bus before the change, and has {len(host.gpus)}"
    if len(proof.right) < len(host.gpus):
        absent = ", ".join(gpu.address for gpu in host.gpus if gpu.address not in proof.right)
        return f"its driver has only {len(proof.right)} of its {len(host.gpus)} GPUs, not {absent}"
    return None


def result_of(plan: DriverPlan, host: Host, changed: bool = False, proved: int = 0) -> DriverResult:
    return DriverResult(
        previous=plan.previous.version if plan.previous else None,
        wanted=plan.selection.module.version,
        installed=host.installed.version if host.installed else None,
        loaded=host.loaded.version if host.loaded and not plan.choice.image else None,
        modules=plan.choice.kind,
        source=plan.choice.source,
        changed=changed,
        rebooted=host.boot_id != plan.boot_id,
        reboot_needed=bool(reason_to_reboot(plan, host)),
        gpus_proved=proved,
    )
