---
- name: Poll the job, and bring its record home
  fleetburn.gpu.attend:
    state: polled
    run: "{{ __burnin_run }}"
    previous: "{{ __burnin_job }}"
  register: __burnin_job

- name: Watch
  ansible.builtin.import_tasks: watch.yml
