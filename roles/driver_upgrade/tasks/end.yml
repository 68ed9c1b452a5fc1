---
- name: Update the scheduler's nodes, and fail no host if that goes wrong  # noqa: ignore-errors
  run_once: true  # noqa: run-once[task]
  ignore_errors: true
  ignore_unreachable: true
  block:
    - name: Find the nodes that are left to settle
      fleetburn.gpu.upgrade:
        step: locate_scheduler
      register: __driver_upgrade_scheduler

    - name: Resume the nodes whose turn never came, and drain any that failed after all
      fleetburn.gpu.upgrade:
        step: settle_remaining
      delegate_to: "{{ __driver_upgrade_scheduler.host | default('localhost') }}"
      when: __driver_upgrade_scheduler.host is defined

- name: Summarize the upgrade
  fleetburn.gpu.upgrade:
    step: summarize
  register: __driver_upgrade_summary
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true

- name: Fail each host that is not upgraded
  ansible.builtin.fail:
    msg: "{{ 'it would not be upgraded' if ansible_check_mode else 'it has not passed a burn on the new driver' }}"
  when: inventory_hostname not in __driver_upgrade_summary.good
