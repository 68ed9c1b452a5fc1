---
- name: Show progress and wait
  fleetburn.gpu.watch:
  register: __burnin_watch
  run_once: true  # noqa: run-once[task]

# The sweeps that are already queued would take minutes on a large fleet. A user's play goes on.
- name: End the play once there is nothing to wait for
  ansible.builtin.meta: end_play
  when: __burnin_watch.done and __burnin_play_only_burns | default(false)
