---
- name: Prepare the hosts that are about to burn
  block:
    - name: Prepare the runtime
      ansible.builtin.import_role:
        name: fleetburn.gpu.burnin_runtime
        rolespec_validate: false
      when: inventory_hostname in __burnin_run.starting
  rescue:
    - name: Leave the host out
      ansible.builtin.import_role:
        name: fleetburn.gpu.burnin
        tasks_from: give_up
