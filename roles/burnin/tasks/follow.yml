---
# Ansible has no `while`. An include costs a process for each host and prints all of their names,
# and a recursive one slows down with depth. So each brings in ten or a hundred sweeps, and this.
- name: Go on until every job has ended
  ansible.builtin.include_tasks: "follow_{{ __burnin_watch.sweeps }}.yml"
  when: not __burnin_watch.done
