---
- name: Ask for the node
  fleetburn.gpu.slurm:
    step: ask
    run: "{{ __burnin_run }}"
  register: __burnin_slurm_asked

- name: List the nodes to drain
  fleetburn.gpu.slurm:
    step: gather
    run: "{{ __burnin_run }}"
    notes: __burnin_slurm_asked
  register: __burnin_slurm_nodes
  run_once: true  # noqa: run-once[task]

# Its failure would fail every host, even one that is burning already. The next task fails its own.
- name: Drain the nodes, and wait for their jobs  # noqa: ignore-errors
  fleetburn.gpu.slurm:
    step: drain
    run: "{{ __burnin_run }}"
    gathered: "{{ __burnin_slurm_nodes }}"
  delegate_to: "{{ __burnin_slurm_nodes.host | default('localhost') }}"
  when: __burnin_slurm_nodes.host is defined
  run_once: true  # noqa: run-once[task]
  ignore_errors: true
  ignore_unreachable: true

- name: Burn only a node that is drained and idle
  fleetburn.gpu.slurm:
    step: admit
    run: "{{ __burnin_run }}"
    gathered: "{{ __burnin_slurm_nodes }}"
  when: __burnin_slurm_asked.note is defined
