---
- name: Make room
  block:
    - name: Drain the node
      ansible.builtin.include_role:
        name: fleetburn.gpu.burnin_slurm
        tasks_from: drain
        rolespec_validate: false
      when: __burnin_run.slurm and __burnin_run.starting | length > 0
  rescue:
    - name: Leave the host out
      ansible.builtin.import_tasks: abandon.yml

- name: Choose the start time
  fleetburn.gpu.schedule:
  register: __burnin_schedule
  run_once: true  # noqa: run-once[task]

- name: Start the job
  fleetburn.gpu.launch:
    runtime: "{{ __burnin_runtime | default({}) }}"
    schedule: "{{ __burnin_schedule }}"

- name: Watch
  ansible.builtin.import_tasks: watch.yml

- name: Follow the burn
  ansible.builtin.import_tasks: follow.yml
