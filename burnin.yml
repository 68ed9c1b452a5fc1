---
- name: Burn in GPU hosts
  import_playbook: playbooks/burnin.yml
