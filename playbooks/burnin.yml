---
# The first play turns every problem into a record and fails no host, so the second always runs.
- name: Burn
  hosts: "{{ lookup('fleetburn.gpu.hosts', burnin_hosts | default('all')) }}"
  gather_facts: false
  tags: [burnin]
  strategy: ansible.builtin.linear
  ignore_unreachable: true
  tasks:
    - name: Plan
      ansible.builtin.import_role:
        name: fleetburn.gpu.burnin
        tasks_from: plan

    - name: Prepare and burn
      block:
        - name: Prepare
          ansible.builtin.import_role:
            name: fleetburn.gpu.burnin_runtime
            rolespec_validate: false  # the plan has checked every variable

        - name: Burn
          ansible.builtin.import_role:
            name: fleetburn.gpu.burnin
            tasks_from: burn
      rescue:
        - name: Record why the host was not burned
          fleetburn.gpu.attend:
            state: abandoned
            run: "{{ __burnin_run }}"
            failure: "{{ ansible_failed_result }}"

- name: Report
  hosts: "{{ burnin_hosts | default('all') }}"
  gather_facts: false
  tags: [burnin]
  strategy: ansible.builtin.linear
  tasks:
    - name: Report
      ansible.builtin.import_role:
        name: fleetburn.gpu.burnin_report
        rolespec_validate: false
