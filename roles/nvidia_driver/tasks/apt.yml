---
# ansible.builtin.apt cannot install and remove in one transaction, fails when any repository is
# broken, and would add python3-apt to the host. So these tasks run commands.

# apt installs nothing until this is done. The installation replaces or retries a package that fails.
- name: Finish an interrupted run of dpkg
  ansible.builtin.command: dpkg --force-confold --configure --pending
  environment:
    DEBIAN_FRONTEND: noninteractive
  failed_when: false
  changed_when: true
  when: __nvidia_driver.plan.install.resume_dpkg

# A broken repository matters only if the driver comes from it, and then the installation fails.
- name: Update apt's package lists  # noqa: command-instead-of-module
  ansible.builtin.command: apt-get -q update
  environment:
    LC_ALL: C
  register: __nvidia_driver_updated
  until: "'Could not get lock' not in __nvidia_driver_updated.stderr | default('')"
  retries: 60
  delay: 10
  failed_when: false
  changed_when: true
