---
- name: Check the host and plan the change
  fleetburn.gpu.driver:
    step: plan
  become: true
  register: __nvidia_driver

- name: Record the host's present driver
  ansible.builtin.set_fact:
    nvidia_driver_result: "{{ __nvidia_driver.result }}"

- name: Install and verify the driver
  when: __nvidia_driver.real and not ansible_check_mode
  block:
    - name: Forget any earlier failure
      ansible.builtin.set_fact:
        __nvidia_driver_failure: {}
        __nvidia_driver_modprobe: {}

    - name: Change the host
      ansible.builtin.include_tasks: change.yml
      when: __nvidia_driver.has_work

    - name: Verify the driver
      block:
        - name: Check the driver and test each GPU
          fleetburn.gpu.driver:
            step: verify
            failure: "{{ __nvidia_driver_failure }}"
            modprobe: "{{ __nvidia_driver_modprobe }}"
          become: true
          register: __nvidia_driver_verified
      always:
        - name: Record the result
          ansible.builtin.set_fact:
            nvidia_driver_result: "{{ __nvidia_driver_verified.result | default(nvidia_driver_result) }}"
