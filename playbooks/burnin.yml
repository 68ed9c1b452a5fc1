---
- name: Burn, or attach to the burn in progress
  import_playbook: plays/burn.yml

- name: Report
  hosts: "{{ burnin_hosts | default('all') }}"
  gather_facts: false
  tags: [burnin]
  strategy: ansible.builtin.linear
  tasks:
    - name: Leave out the hosts that have no part in a retest
      ansible.builtin.include_role:
        name: fleetburn.gpu.burnin
        tasks_from: stand_by
        rolespec_validate: false
      when: inventory_hostname in __burnin_run.bystanders | default([])

    - name: Report
      ansible.builtin.import_role:
        name: fleetburn.gpu.burnin_report
        rolespec_validate: false
