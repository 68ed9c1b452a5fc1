---
# Three healthy hosts, simulated on this machine. No GPU is needed.
all:
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    burnin_simulate: {model: h100, gpus: 4, speed: 10}
  hosts:
    node1:
    node2:
    node3:
