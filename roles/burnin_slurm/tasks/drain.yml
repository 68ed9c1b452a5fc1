---
- name: Refuse
  ansible.builtin.fail:
    msg: draining is not built yet
