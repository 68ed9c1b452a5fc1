---
- name: Record why the host was not burned
  fleetburn.gpu.host_job:
    step: give_up
    failure: "{{ ansible_failed_result }}"
