---
# Ansible has no `while`. An include costs a process for each host and prints all of their names,
# and a recursive one slows down with depth. So each brings in ten or a hundred sweeps, and this.
- name: Go on with a long burn
  ansible.builtin.include_tasks: follow_100.yml
  when: not __burnin_watch.done and __burnin_watch.sweeps == 100

- name: Go on until every job has ended
  ansible.builtin.include_tasks: follow_10.yml
  when: not __burnin_watch.done
