---
- name: Check the driver and install the runtime
  fleetburn.gpu.runtime:
  register: __burnin_runtime
