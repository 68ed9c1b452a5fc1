---
- name: Check the variables
  fleetburn.gpu.plan:
  register: __burnin_planned
  any_errors_fatal: true

- name: Begin the run
  fleetburn.gpu.begin:
  register: __burnin_run
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true
