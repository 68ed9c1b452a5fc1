---
- name: Drain the node
  ansible.builtin.include_role:
    name: fleetburn.gpu.burnin_slurm
    tasks_from: drain
    rolespec_validate: false
  when: __burnin_run.slurm

- name: Choose the start time
  fleetburn.gpu.schedule:
  register: __burnin_schedule
  run_once: true  # noqa: run-once[task]

- name: Start the job
  fleetburn.gpu.attend:
    state: started
    run: "{{ __burnin_run }}"
    runtime: "{{ __burnin_runtime | default(undef('run the role fleetburn.gpu.burnin_runtime first')) }}"
    start_at: "{{ __burnin_schedule.start_at }}"
  register: __burnin_job

- name: Watch
  ansible.builtin.import_tasks: watch.yml

- name: Follow the burn
  ansible.builtin.import_tasks: follow.yml
