---
- name: Settle with Slurm, at no cost to any host's verdict or bundle  # noqa: ignore-errors
  run_once: true  # noqa: run-once[task]
  ignore_errors: true
  ignore_unreachable: true
  block:
    - name: Find where scontrol runs
      fleetburn.gpu.slurm:
        step: after
      register: __burnin_slurm

    - name: Resume the nodes that passed, and give the others their reason
      fleetburn.gpu.slurm:
        step: settle
        results_dir: "{{ __burnin_report.results_dir }}"
      delegate_to: "{{ __burnin_slurm.host | default('localhost') }}"
      when: __burnin_slurm.host is defined
