---
- name: Wait for the burn to end, and report. Start nothing
  import_playbook: burnin.yml
  vars:
    __burnin_mode: collect
