---
- name: Show progress and wait
  fleetburn.gpu.watch:
    jobs: __burnin_job
  register: __burnin_watch
  run_once: true  # noqa: run-once[task]
