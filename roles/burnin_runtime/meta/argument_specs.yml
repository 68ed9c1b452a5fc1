---
# The role parses each value itself. An option is `raw` where Ansible's type would refuse a value
# that the role accepts, such as "enabled", an empty text, or a vaulted text in place of a list.
argument_specs:
  main:
    short_description: Check a host's driver, and install fleetburn and its packages
    description:
      - A host needs an NVIDIA driver and Python 3.10 to 3.14, and no compiler or toolkit.
      - It also reads burnin_state_dir and burnin_simulate. A simulated host gets only NumPy.
    options:
      burnin_runtime_cuda:
        description: The CUDA build, 12 (driver 525 or newer) or 13 (driver 580 and Turing or newer).
        type: raw
        default: 12
      burnin_runtime_python:
        description: Run burns with this interpreter on the host, and install no packages for it.
        type: str
      burnin_runtime_pip_args:
        description: More arguments for `pip install`, such as a mirror's `--index-url`.
        type: raw
      burnin_runtime_wheels:
        description:
          - Install with no network, from this folder on the controller.
          - The playbook fleetburn.gpu.wheels fills it. Each host is sent only what it lacks.
        type: path
      burnin_runtime_host_wheels:
        description: Install with no network, from this folder on the host. No wheels are sent.
        type: str
      burnin_runtime_install_python:
        description: As root, let dnf or zypper install a newer Python where the host's is too old.
        type: raw
        default: true
      burnin_runtime_node_tools:
        description:
          - As root, install stress-ng, stressapptest, fio, nvme-cli and ipmitool with apt-get or dnf.
          - The first three run the stages cpu, ram and disk. The others read the drives and the BMC.
        type: raw
        default: false
      burnin_runtime_applications:
        description:
          - Install what the run's application stages need, unless one of the next four options names it.
          - That is GROMACS, LAMMPS and its inputs, PyTorch or SciPy, at pinned versions.
        type: raw
        default: false
      burnin_runtime_gromacs:
        description: The site's own `gmx`, on the host.
        type: str
      burnin_runtime_lammps:
        description: The site's own `lmp`, on the host.
        type: str
      burnin_runtime_lammps_inputs:
        description: A folder on the host that has the bench/ and examples/ of LAMMPS's source.
        type: str
      burnin_runtime_pytorch:
        description: An interpreter on the host that has the site's own PyTorch.
        type: str
      burnin_runtime_conda_mirror:
        description: The URL of a mirror of conda-forge, or its folder on the host.
        type: str
      burnin_runtime_lammps_source:
        description: The URL, or the path on the host, of a tar archive of LAMMPS 4Feb2025.
        type: str
      burnin_runtime_kokkos_arch:
        description:
          - Build LAMMPS with Kokkos for this GPU architecture, instead of with its GPU package.
          - It is one of VOLTA70, TURING75, AMPERE80, AMPERE86, ADA89 and HOPPER90.
        type: str
      burnin_runtime_kokkos_source:
        description: The URL, or the path on the host, of a tar archive of Kokkos 4.5.01.
        type: str
