---
- name: Gather the wheels for a site with no internet
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Download the wheels that the folder lacks
      fleetburn.gpu.wheels:
