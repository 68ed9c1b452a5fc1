---
- name: Read the variables
  fleetburn.gpu.plan:
  register: __burnin_planned
  any_errors_fatal: true

- name: Check the variables
  fleetburn.gpu.review:
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true

- name: Look for a burn
  fleetburn.gpu.look:
  register: __burnin_looked
