---
- name: Choose the start time
  fleetburn.gpu.run:
    step: plan_start
  register: __burnin_start
  run_once: true  # noqa: run-once[task]

- name: Start the job
  fleetburn.gpu.host_job:
    step: start
    runtime: "{{ __burnin_runtime | default({}) }}"
    schedule: "{{ __burnin_start.schedule }}"

- name: Show progress
  ansible.builtin.import_tasks: watch.yml

- name: Follow the burn
  ansible.builtin.import_tasks: follow.yml
