---
- name: Drain the nodes
  ansible.builtin.import_tasks: drain.yml

- name: Load the GPUs
  ansible.builtin.import_tasks: load.yml
