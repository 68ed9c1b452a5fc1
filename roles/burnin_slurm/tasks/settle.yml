---
- name: Settle with Slurm, at no cost to any host's verdict or bundle  # noqa: ignore-errors
  ignore_errors: true
  ignore_unreachable: true
  block:
    - name: Note the node's verdict
      fleetburn.gpu.slurm:
        step: tell
        run: "{{ __burnin_run }}"
      register: __burnin_slurm_told

    - name: List the nodes to settle
      fleetburn.gpu.slurm:
        step: gather
        run: "{{ __burnin_run }}"
        notes: __burnin_slurm_told
      register: __burnin_slurm_nodes
      run_once: true  # noqa: run-once[task]

    - name: Resume the nodes that passed, and give the others their reason
      fleetburn.gpu.slurm:
        step: settle
        run: "{{ __burnin_run }}"
        gathered: "{{ __burnin_slurm_nodes }}"
      delegate_to: "{{ __burnin_slurm_nodes.host | default('localhost') }}"
      when: __burnin_slurm_nodes.host is defined
      run_once: true  # noqa: run-once[task]
