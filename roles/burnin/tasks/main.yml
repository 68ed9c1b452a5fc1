---
- name: Plan
  ansible.builtin.import_tasks: plan.yml

- name: Burn
  ansible.builtin.import_tasks: burn.yml
