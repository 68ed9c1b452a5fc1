---
- name: Drain the nodes, if a scheduler has them
  block:
    - name: Drain the node
      ansible.builtin.include_role:
        name: fleetburn.gpu.burnin_slurm
        tasks_from: drain
        rolespec_validate: false
      when: __burnin_run.slurm and __burnin_run.starting | length > 0
  rescue:
    - name: Leave the host out
      ansible.builtin.import_tasks: give_up.yml
