---
- name: Start the burn, and follow it until every host is under load
  import_playbook: plays/burn.yml
  vars:
    __burnin_mode: start

- name: Check the start
  hosts: "{{ burnin_hosts | default('all') }}"
  gather_facts: false
  tags: [burnin]
  tasks:
    - name: Fail each host that is not burning, or already has a failure
      fleetburn.gpu.host_job:
        step: require_burning
