---
- name: Burn, or attach to the burn in progress
  import_playbook: plays/burn.yml

- name: Report
  hosts: "{{ burnin_hosts | default('all') }}"
  gather_facts: false
  tags: [burnin]
  strategy: ansible.builtin.linear
  tasks:
    - name: Leave out the hosts that are not being retested
      ansible.builtin.include_role:
        name: fleetburn.gpu.burnin
        tasks_from: end_host
        rolespec_validate: false
      when: inventory_hostname in __burnin_run.not_retested | default([])

    - name: Report
      ansible.builtin.import_role:
        name: fleetburn.gpu.burnin_report
        rolespec_validate: false
