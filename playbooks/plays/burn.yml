---
# This play turns every problem into a record and fails no host, so the next one always runs.
- name: Burn
  hosts: "{{ lookup('fleetburn.gpu.hosts', burnin_hosts | default('all')) }}"
  gather_facts: false
  tags: [burnin]
  strategy: ansible.builtin.linear
  ignore_unreachable: true
  vars:
    __burnin_may_end_play: true
  tasks:
    - name: Open the run
      ansible.builtin.import_role:
        name: fleetburn.gpu.burnin
        tasks_from: open_run

    - name: Prepare the hosts that have no burn to attach to
      block:
        - name: Install the driver
          ansible.builtin.include_role:
            name: fleetburn.gpu.nvidia_driver
            tasks_from: before_burn
            rolespec_validate: false
          when:
            - burnin_install_driver is defined
            - inventory_hostname in __burnin_run.starting
            - (__burnin_variables.settings | from_json).install_driver

        - name: Prepare the runtime
          ansible.builtin.import_role:
            name: fleetburn.gpu.burnin_runtime
            rolespec_validate: false  # every variable has been checked already
          when: inventory_hostname in __burnin_run.starting
      rescue:
        - name: Leave the host out
          ansible.builtin.import_role:
            name: fleetburn.gpu.burnin
            tasks_from: give_up

    - name: Burn
      ansible.builtin.import_role:
        name: fleetburn.gpu.burnin
        tasks_from: burn
