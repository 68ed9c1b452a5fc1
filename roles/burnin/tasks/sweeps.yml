---
- name: Sweep up to ten times
  ansible.builtin.include_tasks: sweep.yml
  loop: "{{ range([__burnin_watch.sweeps_left, 10] | min) | list }}"
  loop_control:
    loop_var: __burnin_sweep
