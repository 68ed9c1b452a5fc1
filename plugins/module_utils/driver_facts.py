"""Reads the facts that the choice of a driver depends on. fleet/driver/host.py has the fields."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import shutil
from pathlib import Path
from typing import Any

from .programs import run

# Debian renames the module, so that several drivers can be installed.
_MODULE_FILES = ("nvidia", "nvidia-current", "nvidia-current-open")
_NVIDIA, _MELLANOX = "0x10de", "0x15b3"
# Every CUDA program opens the first, and a display the second. Monitoring tools need neither.
_DEVICES_IN_USE = ("/dev/nvidia-uvm", "/dev/nvidia-modeset")


def content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def text(path: Path) -> str:
    return content(path).decode(errors="replace").strip()


def output(*command: str | Path) -> str:
    """Return what a program prints, or an empty text if the host does not have the program."""
    return run(*command).stdout.strip() if shutil.which(str(command[0])) else ""


def assignments(*paths: Path) -> dict[str, str]:
    lines = "\n".join(map(text, paths))
    return {k: v.strip("\"' ") for k, v in re.findall(r"^\s*(\w+)=(.*)$", lines, re.M)}


def system(root: Path) -> dict[str, Any]:
    release = assignments(root / "etc/os-release")
    containers = (".dockerenv", "run/.containerenv", "run/systemd/container")
    return {
        "distribution": release.get("ID", platform.system()),
        "release": release.get("VERSION_ID", ""),
        "codename": release.get("VERSION_CODENAME", ""),
        "machine": platform.machine(),
        "boot_id": text(root / "proc/sys/kernel/random/boot_id"),
        "chroot": _is_chroot(root),
        "container": any((root / mark).exists() for mark in containers),
        "running_kernel": platform.release(),
        "default_kernel": output("grubby", "--default-kernel").partition("vmlinuz-")[2],
    }


def hardware(root: Path) -> dict[str, Any]:
    def devices(vendor: str, device_class: str = "") -> list[Path]:
        return [
            device
            for device in sorted(root.glob("sys/bus/pci/devices/*"))
            if text(device / "vendor") == vendor and text(device / "class").startswith(device_class)
            # These drivers reserve a device for a virtual machine.
            if not re.search("vfio|stub", _driver_of(device))
        ]

    gpus = [
        {"address": gpu.name, "device": int(text(gpu / "device"), 16), "driver": _driver_of(gpu)}
        for gpu in devices(_NVIDIA, "0x03")
    ]
    # From the B200 on, the switches are not on the bus: network chips with this mark manage them.
    bridged = any(b"SW_MNG" in content(device / "vpd") for device in devices(_MELLANOX))
    return {"gpus": gpus, "nvswitch": bool(devices(_NVIDIA, "0x0680")), "nvlink5": bridged}


def loaded(root: Path) -> dict[str, Any]:
    module, names = root / "sys/module/nvidia", root.glob("sys/module/nvidia*")
    kind = "proprietary" if "P" in text(module / "taint") else "open"
    version = text(module / "version")
    return {
        "loaded": {"version": version, "kind": kind} if version else None,
        "loaded_names": sorted(path.name for path in names),
        "users": _users(root),
        "runfile": (root / "usr/bin/nvidia-uninstall").exists(),
        "driver_container": (root / "run/nvidia/driver/usr").exists(),
    }


def kernels(root: Path) -> list[dict[str, Any]]:
    """List the installed kernels, skipping the folders that removed ones left in /lib/modules."""
    return [
        _kernel(root, folder)
        for folder in sorted(root.glob("lib/modules/*"))
        if (root / f"boot/vmlinuz-{folder.name}").exists() or (folder / "kernel").is_dir()
    ]


def signing(root: Path) -> dict[str, Any]:
    efi, dkms = root / "sys/firmware/efi", root / "etc/dkms"

    def variable(name: str) -> bytes:
        files = [*efi.glob(f"mok-variables/{name}"), *sorted(efi.glob(f"efivars/{name}-*"))]
        return b"".join(map(content, files))

    secure_boot = variable("SecureBoot")[-1:] == b"\1" and variable("MokSBStateRT")[-1:] != b"\1"
    locked_down = re.search(r"\[(integ|confid)", text(root / "sys/kernel/security/lockdown"))
    enforced = text(root / "sys/module/module/parameters/sig_enforce") == "Y"
    ubuntu = assignments(root / "etc/os-release").get("ID") == "ubuntu"
    configured = assignments(dkms / "framework.conf", *sorted(dkms.glob("framework.conf.d/*.conf")))
    certificate = configured.get("mok_certificate") or (
        "/var/lib/shim-signed/mok/MOK.der" if ubuntu else "/var/lib/dkms/mok.pub"
    )
    key = content(root / certificate.lstrip("/"))
    return {
        "required": bool(secure_boot or locked_down or enforced),
        "certificate": certificate,
        "exists": bool(key),
        "enrolled": bool(key) and key in variable("MokListRT*") + variable("db"),
    }


def builds(root: Path) -> list[dict[str, Any]]:
    """List the driver sources in /usr/src, even those that a package failed to add to DKMS."""
    found = []
    for path in sorted(root.glob("usr/src/nvidia*-[0-9][0-9][0-9].*/dkms.conf")):
        name, _, version = path.parent.name.rpartition("-")
        log = root / "var/lib/dkms" / name / version / "build/make.log"
        error = _first_error(text(log))
        found.append({"name": name, "version": version, "log": str(log), "error": error})
    return found


def services(root: Path, names: list[str]) -> dict[str, Any]:
    wants = root / "etc/systemd/system/multi-user.target.wants"
    states = output("systemctl", "is-active", *names).split()
    return {
        "enabled": [name for name in names if (wants / f"{name}.service").is_symlink()],
        "active": [name for name, state in zip(names, states) if state == "active"],
    }


def files(paths: list[str]) -> dict[str, Any]:
    return {
        path: {"text": text(Path(path)), "written": Path(path).stat().st_mtime}
        for path in paths
        if Path(path).exists()
    }


def _is_chroot(root: Path) -> bool:
    """Return False when in doubt, since in a chroot the role passes without testing the GPUs."""
    try:
        return not (root / "proc/1/root").samefile(root)
    except FileNotFoundError:
        return not (root / "proc/self").exists()
    except OSError:  # a sandbox may keep even root from looking
        return False


def _kernel(root: Path, folder: Path) -> dict[str, Any]:
    release = folder.name
    images = (root / f"boot/initrd.img-{release}", root / f"boot/initramfs-{release}.img")
    return {
        "release": release,
        "headers": (folder / "build/Makefile").exists(),
        "initramfs_written": next((i.stat().st_mtime for i in images if i.exists()), None),
        **_built(release),
    }


def _built(release: str) -> dict[str, Any]:
    for name in _MODULE_FILES:
        fields = dict(re.findall(r"^(\w+): +(.*)$", output("modinfo", "-k", release, name), re.M))
        if "version" in fields:
            kind = "proprietary" if fields.get("license") == "NVIDIA" else "open"
            written = Path(fields["filename"]).stat().st_mtime
            return {"module": {"version": fields["version"], "kind": kind}, "built": written}
    return {}


def _first_error(log: str) -> str:
    errors = re.findall(r"^.*(?:error:|ERROR:|\*\*\*).*$", log, re.M)
    return str(errors[0])[:300] if errors else ""


def _users(root: Path) -> list[dict[str, Any]]:
    users = []
    for process in root.glob("proc/[0-9]*"):
        with contextlib.suppress(OSError):  # the process may have ended
            if any(_target(file) in _DEVICES_IN_USE for file in (process / "fd").iterdir()):
                users.append({"pid": int(process.name), "name": text(process / "comm")})
    return users


def _driver_of(device: Path) -> str:
    return Path(_target(device / "driver")).name


def _target(link: Path) -> str:
    """Read a link without resolving it, which would hang on a file of a dead NFS server."""
    try:
        return os.readlink(link)
    except OSError:
        return ""
