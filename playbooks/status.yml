---
- name: Show the burn's progress
  hosts: "{{ lookup('fleetburn.gpu.hosts', burnin_hosts | default('all')) }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  vars:
    __burnin_mode: status
  tasks:
    - name: Read the variables, and find existing jobs
      ansible.builtin.import_role:
        name: fleetburn.gpu.burnin
        tasks_from: find_jobs

    - name: Show the fleet
      fleetburn.gpu.run:
        step: status
      run_once: true  # noqa: run-once[task]
