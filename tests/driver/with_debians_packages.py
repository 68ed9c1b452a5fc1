"""Runs the role with Debian 12's real driver, kernel and DKMS. `scripts/test-driver` runs this."""

from support.throwaway import APT


def test_it_installs_builds_and_holds_and_then_changes_nothing(debian, tmp_path):
    root = debian.copy(tmp_path)
    root.sh(f"{APT} install systemd linux-image-$(dpkg --print-architecture)")
    (kernel,) = (folder.name for folder in (root / "lib/modules").iterdir())

    bare = root.state()
    forecast = root.role("--check")
    assert (forecast.status, root.state()) == (0, bare)
    assert f"the role would install linux-headers-{kernel} " in forecast.out

    first = root.role()
    version = first.fact["installed"]
    assert (first.status, first.fact["changed"], version[:4]) == (0, True, "535.")
    assert f"nvidia-current/{version}, {kernel}" in root.sh("dkms status | grep ': installed'")
    assert root.sh(f"modinfo -k {kernel} -F version nvidia-current") == version
    assert {"nvidia-kernel-dkms", "libcuda1"} <= set(root.sh("apt-mark showhold").split())
    assert "fleetburn-nouveau.conf" in root.sh(f"lsinitramfs /boot/initrd.img-{kernel}")
    assert "nvidia-current-uvm" in root.sh(f"modprobe -S {kernel} --show-depends nvidia-uvm")
    assert root.sh("systemctl is-enabled nvidia-persistenced") == "enabled"
    assert "xserver" not in root.sh("dpkg --get-selections")
    # The GPU test needs these. Without a GPU, cuInit can only return CUDA_ERROR_NO_DEVICE.
    assert root.sh("command -v nvidia-smi")
    cuda = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    assert root.sh(f'python3 -c "{cuda}"') == "100"
    assert "libnvidia-ptxjitcompiler.so.1" in root.sh("ldconfig -p")

    installed = root.state()
    second = root.role()
    assert (second.status, second.fact["changed"], root.state()) == (0, False, installed)
    assert "changed=0" in second.out
