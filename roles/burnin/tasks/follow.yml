---
# Ansible has no `while`. A looped include is expanded up front and a recursive one slows down
# with depth, so each level of recursion holds up to ten loops of ten sweeps.
- name: Sweep up to a hundred times
  ansible.builtin.include_tasks: sweeps.yml
  loop: "{{ range([(__burnin_watch.sweeps_left + 9) // 10, 10] | min) | list }}"
  loop_control:
    loop_var: __burnin_round

- name: Go on until every job has ended
  ansible.builtin.include_tasks: follow.yml
  when: not __burnin_watch.done
