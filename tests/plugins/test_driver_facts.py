"""Checks what the role nvidia_driver reads from a host's files."""

from pathlib import Path

import pytest
from ansible_collections.fleetburn.gpu.plugins.module_utils import driver_apt, driver_facts

EFI, KEY = "sys/firmware/efi", "var/lib/dkms/mok.pub"
SECURE = {f"{EFI}/efivars/SecureBoot-8be4": "\6\0\0\0\1"}


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text.startswith("->"):
            (root / name).symlink_to(text[2:])
        else:
            (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("files", "required", "enrolled"),
    [
        ({f"{EFI}/efivars/SecureBoot-8be4": "\6\0\0\0\0"}, False, False),
        (SECURE | {f"{EFI}/mok-variables/MokSBStateRT": "\1"}, False, False),
        ({"sys/kernel/security/lockdown": "none [integrity] confidentiality"}, True, False),
        (SECURE | {KEY: "ours", f"{EFI}/mok-variables/MokListRT": "theirs"}, True, False),
        (SECURE | {KEY: "ours", f"{EFI}/efivars/MokListRT-605d": "theirs ours"}, True, True),
        (
            SECURE
            | {"etc/dkms/framework.conf.d/a.conf": 'mok_certificate="/site.der"'}
            | {"site.der": "site", f"{EFI}/efivars/db-d719": "site"},
            True,
            True,
        ),
    ],
)
def test_secure_boot(tmp_path, files, required, enrolled):
    signing = driver_facts.signing(lay_out(tmp_path, files))
    assert (signing["required"], signing["enrolled"]) == (required, enrolled)


def test_the_pci_bus_is_read_without_the_devices_of_virtual_machines(tmp_path):
    def device(address, vendor, device_class, **more):
        facts = {"vendor": vendor, "class": device_class, "device": "0x2901\n", **more}
        return {f"sys/bus/pci/devices/{address}/{name}": text for name, text in facts.items()}

    files = device("a", "0x10de", "0x030200", driver="->../nouveau")
    files |= device("b", "0x10de", "0x030200", driver="->../vfio-pci")
    files |= device("c", "0x10de", "0x040300") | device("d", "0x1a03", "0x030000")
    files |= device("f", "0x10de", "0x068000", driver="->../vfio-pci")
    files |= device("e", "0x15b3", "0x020700", vpd="SMDL=SW_MNG")
    assert driver_facts.hardware(lay_out(tmp_path, files)) == {
        "gpus": [{"address": "a", "device": 0x2901, "driver": "nouveau"}],
        "nvswitch": False,
        "nvlink5": True,
    }


@pytest.mark.parametrize(
    ("files", "chroot"),
    [
        ({"proc/self": "", "proc/1/root": "->../.."}, False),
        ({"proc/self": "", "proc/1/root": "->/"}, True),
        ({}, True),
        ({"proc/self": ""}, False),
        ({"proc/self": "", "proc/1/root": "->root"}, False),
    ],
)
def test_a_host_is_a_chroot_only_when_that_is_certain(tmp_path, files, chroot):
    assert driver_facts.system(lay_out(tmp_path, files))["chroot"] is chroot


def test_this_machine_is_described_even_if_its_first_process_is_hidden():
    assert driver_facts.system(Path("/"))["boot_id"]


def test_a_source_that_dkms_has_forgotten_can_be_built(tmp_path):
    files = {"usr/src/nvidia-open-550.90.07/dkms.conf": "", "usr/src/nvidia-fs-2.2/dkms.conf": ""}
    (build,) = driver_facts.builds(lay_out(tmp_path, files))
    assert (build["name"], build["version"]) == ("nvidia-open", "550.90.07")


def test_a_job_is_told_from_a_monitor(tmp_path):
    files = {"proc/7/fd/3": "->/dev/nvidiactl", "proc/7/comm": "nvtop\n"}
    files |= {"proc/8/fd/3": "->/dev/nvidia-uvm", "proc/8/comm": "train\n"}
    assert driver_facts.loaded(lay_out(tmp_path, files))["users"] == [{"pid": 8, "name": "train"}]


def test_apts_sources_in_both_formats(tmp_path):
    stanza = "Types: deb\r\nURIs: http://b\r\n# note\r\nSuites: x\r\n y\r\nComponents: main\r\n"
    files = {
        "sources.list": "# deb http://old s main\ndeb [arch=amd64] http://a s main contrib # note",
        "sources.list.d/b.sources": f"{stanza}\r\n{stanza}Enabled: no\r\n",
        "sources.list.d/ours.list": "deb http://ours s main",
    }
    found = driver_apt.sources([f"{tmp_path}/sources.list.d/ours.list"], lay_out(tmp_path, files))
    assert [tuple(source.values()) for source in found] == [
        ("http://a", "s", ["main", "contrib"], "arch=amd64"),
        ("http://b", "x", ["main"], ""),
        ("http://b", "y", ["main"], ""),
    ]
