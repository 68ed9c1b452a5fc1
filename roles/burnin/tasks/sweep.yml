---
- name: Poll the job, and bring its record home
  fleetburn.gpu.attend:
    state: polled

- name: Watch
  ansible.builtin.import_tasks: watch.yml
