---
- name: Find where scontrol runs
  fleetburn.gpu.slurm:
    step: before
  register: __burnin_slurm
  run_once: true  # noqa: run-once[task]

# Its failure would fail every host, even one outside Slurm. The next task fails the right ones.
- name: Drain the nodes, and wait for their jobs  # noqa: ignore-errors
  fleetburn.gpu.slurm:
    step: drain
  delegate_to: "{{ __burnin_slurm.host | default('localhost') }}"
  when: __burnin_slurm.host is defined
  run_once: true  # noqa: run-once[task]
  ignore_errors: true
  ignore_unreachable: true

- name: Burn only a node that is drained and idle
  fleetburn.gpu.slurm:
    step: admit
