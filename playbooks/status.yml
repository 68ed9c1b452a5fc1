---
- name: Show how the burn stands
  hosts: "{{ lookup('fleetburn.gpu.hosts', burnin_hosts | default('all')) }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  vars:
    __burnin_mode: status
  tasks:
    - name: Look
      ansible.builtin.import_role:
        name: fleetburn.gpu.burnin
        tasks_from: look

    - name: Show the fleet
      fleetburn.gpu.status:
      run_once: true  # noqa: run-once[task]
