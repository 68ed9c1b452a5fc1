---
# Include this only for the hosts that it concerns: even a skipped meta task prints its title.
- name: End the play for this host
  ansible.builtin.meta: end_host
