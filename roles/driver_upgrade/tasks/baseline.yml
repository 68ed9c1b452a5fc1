---
- name: Open the run
  ansible.builtin.import_role:
    name: fleetburn.gpu.burnin
    tasks_from: open_run

- name: Prepare the runtime
  ansible.builtin.import_tasks: prepare.yml

- name: Burn
  ansible.builtin.import_role:
    name: fleetburn.gpu.burnin
    tasks_from: burn
