---
- name: Install the NVIDIA driver
  hosts: "{{ lookup('fleetburn.gpu.hosts', burnin_hosts | default('all')) }}"
  gather_facts: false
  tasks:
    - name: Install and test the driver
      ansible.builtin.import_role:
        name: fleetburn.gpu.nvidia_driver
        rolespec_validate: false  # its first task checks every variable
