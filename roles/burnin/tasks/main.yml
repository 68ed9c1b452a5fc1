---
- name: Open the run
  ansible.builtin.import_tasks: open_run.yml

- name: Burn
  ansible.builtin.import_tasks: burn.yml
