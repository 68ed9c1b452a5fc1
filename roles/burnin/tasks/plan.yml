---
- name: Look
  ansible.builtin.import_tasks: look.yml

- name: Begin the run, or attach to it
  fleetburn.gpu.begin:
  register: __burnin_run
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true

- name: Leave out the hosts that have no part in a retest
  ansible.builtin.include_tasks: stand_by.yml
  when: inventory_hostname in __burnin_run.bystanders
