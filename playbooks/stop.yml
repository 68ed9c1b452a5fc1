---
- name: End the load, and report
  import_playbook: burnin.yml
  vars:
    __burnin_mode: stop
