---
- name: Stop the load
  hosts: "{{ lookup('fleetburn.gpu.hosts', burnin_hosts | default('all')) }}"
  gather_facts: false
  tasks:
    - name: Ask the burn to end
      fleetburn.gpu.job:
        state: stopped
        name: "{{ inventory_hostname }}"
        state_dir: "{{ burnin_state_dir | default(omit, true) }}"
