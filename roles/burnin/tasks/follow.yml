---
# Ansible has no `while`. An include costs a process for each host and prints all of their names,
# and recursion slows down with depth. So each include queues 10 or 100 polls, and then this file.
- name: Keep polling a long burn
  ansible.builtin.include_tasks: follow_100.yml
  when: not __burnin_watch.done and __burnin_watch.polls == 100

- name: Keep polling until every job has ended
  ansible.builtin.include_tasks: follow_10.yml
  when: not __burnin_watch.done
