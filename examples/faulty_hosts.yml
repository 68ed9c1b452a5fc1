---
# A simulated fleet in which only node1 is healthy, to show what failures look like.
all:
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    burnin_simulate: {model: h100, gpus: "{{ gpus | default(4) }}", speed: 10, faults: "{{ faults | default([]) }}"}
  hosts:
    node1:
    node2:
      faults: [{gpu: 3, kind: slow, factor: 0.8}]
    node3:
      faults: [{gpu: 1, kind: corrupt, how: bit}]
    node4:
      faults: [{gpu: 2, kind: clock_event, bits: 0x24, share: 0.5}]
    node5:
      gpus: 3
