---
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
        description: Use this interpreter on the host, and install no packages.
        type: raw
      burnin_runtime_pip_args:
        description: More arguments for `pip install`, such as a mirror's `--index-url`.
        type: raw
