---
- name: Fetch the repository's key
  ansible.builtin.get_url:
    url: "{{ __nvidia_driver.plan.key_url }}"
    dest: "{{ __nvidia_driver.plan.key_path }}"
    force: true
    mode: "0644"
  when: __nvidia_driver.plan.key_url is not none

- name: Create the folders of the configuration files
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop: "{{ __nvidia_driver.plan.write | map('dirname') | list }}"

- name: Write the package sources, the version pin, and the module and service settings
  ansible.builtin.copy:
    dest: "{{ item }}"
    content: "{{ __nvidia_driver.plan.write[item] }}"
    mode: "0644"
  loop: "{{ __nvidia_driver.plan.write | list }}"

- name: Remove the package sources that are no longer needed
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ __nvidia_driver.plan.delete }}"
