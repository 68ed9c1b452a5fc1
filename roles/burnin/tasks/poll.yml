---
- name: Poll the job, and fetch its record
  fleetburn.gpu.host_job:
    step: poll

- name: Show progress
  ansible.builtin.import_tasks: watch.yml
