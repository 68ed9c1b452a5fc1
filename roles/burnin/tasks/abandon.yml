---
- name: Record why the host was not burned
  fleetburn.gpu.attend:
    state: abandoned
    failure: "{{ ansible_failed_result }}"
