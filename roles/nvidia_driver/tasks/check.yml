---
- name: Check the host and choose its driver
  fleetburn.gpu.driver:
    step: check
  become: true
  register: __nvidia_driver

- name: Record the host's present driver
  ansible.builtin.set_fact:
    nvidia_driver_result: "{{ __nvidia_driver.result }}"
