---
# Included only for the hosts that it concerns: even when skipped, it prints a title for each.
- name: End the play for this host
  ansible.builtin.meta: end_host
