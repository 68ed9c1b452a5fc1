---
# What freeze.py gives a release. It stores a copy beside the answers, and the tests read that copy.
# Before a release is frozen, add the flags, keys and variables that are new in it.

files:
  one.yml: {speed: 100}
  two.yml: {gpus: 2, speed: 100}
  wrong.yml: {speed: 100, faults: [{gpu: 0, kind: corrupt}]}
  # A busy GPU is not burned, so a plan of any length is saved at once.
  busy.yml: {gpus: 2, faults: [{gpu: all, kind: reading, name: busy, before: 1}]}
  warned.yml: {faults: [{gpu: 0, kind: reading, name: power_limit_w, before: 500}]}
  every-key.yml:
    model: [h100, a100, l40s, t4, rtx4090]
    gpus: 5
    speed: 2
    seed: 3
    driver: "570.172.08"
    vbios: 96.00.DA.00.0C
    kernel_log: false
    faults:
      - {gpu: all, kind: reading, name: busy, before: 1, after: 1}
      - {gpu: 0, kind: slow, factor: 0.8, stage: links-peer, peer: 1, driver: 575}
      - {gpu: 1, kind: corrupt, how: rounding, stage: gemm}
      - {gpu: 1, kind: clock_event, bits: 0x24, share: 0.5}
      - {gpu: 2, kind: crash}
      - {gpu: 2, kind: lost, when: during}
      - {gpu: 3, kind: hang, library: nvml, when: during}
      - {gpu: 4, kind: xid, code: 79, when: before}
      - {gpu: 4, kind: log_line, line: "{gpu} {port}", count: 2, when: during}
  profile.yml:
    description: every key of every kind
    repeat: 2
    stages:
      - {kind: gemm, duration: 7m, precision: all, size: 4096, operands: exact, memory: 50%}
      - {kind: gemm, duration: 1m, precision: auto, operands: uniform, required: true}
      - {kind: compute, duration: 5m, work: [fma, fma64, integer, special, shared]}
      - {kind: memory, duration: 3m, access: [sequential, strided, random], memory: 20GiB}
      - {kind: links, duration: 4m, direction: [to-gpu, from-gpu, both, peer]}
      - {kind: probe, duration: 5m, of: [pairs, launch, cpu, overlap, copies]}
      - {kind: pulse, duration: 1h30m, frequencies: [1, 20], memory: 4000MiB}
      - {kind: GMS, duration: 2m, atoms: [100k, 3M]}
      - {kind: GMS, duration: 5m, tpr: /shared/stem.tpr, noisy: false}
      - {kind: GRU, duration: 90, edges: 1M}
      - {kind: GST, duration: 90s, graph: /shared/graph.mtx.gz}
      - {kind: program, name: own, duration: 5m, command: [train, --steps, 500], unit: images/s,
         rate: 'speed: (\S+)', expect: cuda, fail_on: nan, timeout: 2m, noisy: true}
  limits.yml:
    slow_percent: 12
    slow_warn_percent: 4
    known_rate_percent: 22
    expected_rates: {gemm-bf16: 640, GMS-300k: 95, program-own: 120}
    work_per_clock_percent: 55
    throttle_percent: 2
    throttle_seconds: 3
    throttle_total_seconds: 50
    tolerate_software_throttling: true
    core_limit_c: 60
    memory_limit_c: 90
    pcie_replays_per_minute: 40
    free_memory_percent: 70
    link_slow_percent: 25
    link_use_percent: 30
    nvlink_errors_per_minute: 5000
    nvlink_recoveries_per_minute: 2
    retired_pages: 50
    regression_rate_percent: 4
    regression_kernel_percent: 8
    regression_copy_percent: 21
    regression_pageable_percent: 41
    regression_latency_percent: 22
    regression_tail_percent: 101
    regression_overlap_percent: 23
    regression_noisy_percent: 16
    regression_cpu_paced_percent: 51
    noisy_slow_percent: 26
    cpu_paced_slow_percent: 52
    cpu_wait_percent: 6
  quiet.log: "Linux version 6.8.0\n"
  xid.log: "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n"

# Each runs in a new folder that has the files above, and the release's stored runs in runs/.
commands:
  version: fleetburn --version
  no command: fleetburn
  burn passes: fleetburn burn 5 --stages gemm-bf16 --simulate one.yml --output out --json
  burn fails: fleetburn burn 5 --stages gemm-bf16 --simulate wrong.yml --output out
  burn refuses: fleetburn burn --size 1000 --simulate one.yml
  burn by default: fleetburn burn --simulate busy.yml --output out
  burn with every option: >-
    fleetburn burn 1h30m --profile acceptance --stages gemm,memory --precision fp16 --size 4096
    --memory 50% --gpus 0-1 --stop-temperature 90 --hang-timeout 45s --flip-bit 1
    --nvml-lib-path /opt/libnvidia-ml.so --gromacs /opt/gmx --lammps /opt/lmp
    --lammps-inputs /opt/lammps --pytorch /opt/python --expect-gpus 2 --expect-model H100
    --expect-vbios simulated --expect-driver 580 --expect-ecc on --expect-power-limit 700
    --expect-pcie-width 16 --expect-pcie-generation 5 --expect-nvlinks 18 --tolerance 5
    --tolerate-software-throttling --fleet runs/baseline --baseline runs/baseline
    --simulate busy.yml --output out
  burn with every key: >-
    fleetburn burn --profile profile.yml --limits limits.yml --simulate every-key.yml --output out
  burn repeats: fleetburn burn --repeat runs/sick-fleet/records/busy.json --output out
  check passes: fleetburn check --simulate one.yml --json
  check warns: fleetburn check --simulate warned.yml
  check is incomplete: fleetburn check --simulate busy.yml
  check with every option: >-
    fleetburn check --gpus 0 --hang-timeout 45s --nvml-lib-path /opt/libnvidia-ml.so
    --expect-gpus 4 --expect-model H100 --expect-vbios simulated --expect-driver 580
    --expect-ecc on --expect-power-limit 700 --expect-pcie-width 16 --expect-pcie-generation 5
    --expect-nvlinks 18 --limits limits.yml --simulate two.yml
  report passes: fleetburn report runs/baseline --output out
  report fails: fleetburn report runs/sick-fleet --output out --json
  report refuses: fleetburn report nowhere
  report with every option: >-
    fleetburn report runs/regressions --fleet runs/sick-fleet --baseline runs/baseline
    --limits limits.yml --tolerance 5 --tolerate-software-throttling --output out --json
  bundle with every option: >-
    fleetburn bundle runs/regressions --host node1 --fleet runs/sick-fleet --baseline runs/baseline
    --limits limits.yml --tolerance 5 --tolerate-software-throttling --bug-report-timeout 0
    --output out
  bundle refuses: fleetburn bundle runs/baseline --host nobody
  log passes: fleetburn log quiet.log
  log fails: fleetburn log xid.log --json
  list: fleetburn list --simulate two.yml --nvml-lib-path /opt/libnvidia-ml.so --json
  list stages: fleetburn list --stages
  selftest: fleetburn selftest --gpu 0 --simulate one.yml --nvml-lib-path /opt/libnvidia-ml.so --json
  selftest is incomplete: fleetburn selftest --simulate busy.yml
  gpu_burn passes: gpu_burn -m 50% -d -i 0 -stts 5 -c compare.ptx --simulate two.yml 5
  gpu_burn fails: gpu_burn -tc --simulate wrong.yml
  gpu_burn lists: gpu_burn -l --simulate two.yml
  gpu_burn refuses: gpu_burn -x
  gpu-burn passes: gpu-burn -m 4000 -d -i 0 -stts 5 -mode gemm -s 2048 -v --no-nvml --simulate two.yml 5
  gpu-burn is incomplete: gpu-burn -tc -mode memory --simulate busy.yml
  gpu-burn lists: gpu-burn -l --simulate two.yml
  gpu-fryer version: gpu-fryer -V
  gpu-fryer passes: >-
    gpu-fryer 10 --use-bf16 --use-fp8 --use-fp32 --tflops-tolerance 15 --gpus 0
    --tolerate-software-throttling --nvml-lib-path /opt/libnvidia-ml.so --simulate two.yml
  gpu-fryer fails: gpu-fryer --simulate wrong.yml --json

# Every variable with typical values: first as YAML's types, then as the text that `-e` gives.
# The playbook `status` checks all of a burn's variables, and does no more.
variables:
  - playbook: status
    variables:
      burnin_profile: {stages: [{kind: gemm, duration: 60}, {kind: memory, duration: 60}]}
      burnin_duration: 600
      burnin_stages: [gemm, memory]
      burnin_precision: fp16
      burnin_size: 4096
      burnin_memory: 20GiB
      burnin_gpus: [0, 1]
      burnin_expect_gpus: 8
      burnin_expect_model: A100 80GB
      burnin_expect_vbios: 96.00.DA.00.0C
      burnin_expect_driver: 580
      burnin_expect_ecc: true
      burnin_expect_power_limit: 700
      burnin_expect_pcie_width: 16
      burnin_expect_pcie_generation: 5
      burnin_expect_nvlinks: 18
      burnin_stop_temperature: 90
      burnin_hang_timeout: 45
      burnin_flip_bit: 0
      burnin_nvml_lib_path: /opt/libnvidia-ml.so
      burnin_simulate: {model: a100, gpus: 8}
      burnin_state_dir: ~/state
      burnin_install_driver: true
      burnin_restart: true
      burnin_ramp_hosts: 4
      burnin_ramp_interval: 0
      burnin_prometheus_dir: /var/lib/node_exporter
      burnin_start_lead: 30
      burnin_poll_interval: 0.5
      burnin_host_timeout: 300
      burnin_report_dir: run
      burnin_report_fleet: false
      burnin_report_baseline: false
      burnin_report_tolerance: 7.5
      burnin_report_tolerate_software_throttling: true
      burnin_report_limits: {core_limit_c: 80}
      burnin_report_bug_report_timeout: 0
      burnin_report_fail_hosts: false
      burnin_runtime_cuda: 13
      burnin_runtime_python: python3
      burnin_runtime_pip_args: [--no-index, --quiet]
      burnin_runtime_wheels: fleetburn-wheels
      burnin_runtime_install_python: false
      burnin_runtime_applications: true
      burnin_runtime_gromacs: gmx
      burnin_runtime_lammps: /opt/lmp
      burnin_runtime_lammps_inputs: /opt/lammps
      burnin_runtime_pytorch: ~/venv/bin/python
      burnin_runtime_conda_mirror: /srv/conda
      burnin_runtime_lammps_source: file:///srv/lammps.tar.gz
      burnin_slurm_drain: true
      burnin_slurm_node: gpu-7
      burnin_slurm_host: localhost
      burnin_slurm_scontrol: [sudo, -n, scontrol]
      burnin_slurm_timeout: 600
      burnin_slurm_resume_simulated: true
  - playbook: status
    variables:
      burnin_profile: acceptance
      burnin_duration: 1h30m
      burnin_stages: gemm,memory
      burnin_size: "4096"
      burnin_memory: 50%
      burnin_gpus: 0-3
      burnin_expect_gpus: "8"
      burnin_expect_driver: "580.95.05"
      burnin_expect_ecc: "on"
      burnin_expect_power_limit: 700W
      burnin_expect_pcie_width: x16
      burnin_expect_pcie_generation: gen5
      burnin_expect_nvlinks: "18"
      burnin_stop_temperature: 90C
      burnin_hang_timeout: 45s
      burnin_flip_bit: "0"
      burnin_install_driver: "no"
      burnin_restart: "yes"
      burnin_ramp_hosts: "4"
      burnin_ramp_interval: 10s
      burnin_start_lead: 1m
      burnin_poll_interval: 5s
      burnin_host_timeout: 5m
      burnin_report_fleet: "false"
      burnin_report_tolerance: 5%
      burnin_report_tolerate_software_throttling: "true"
      burnin_report_bug_report_timeout: 2m
      burnin_report_fail_hosts: "false"
      burnin_runtime_cuda: "12"
      burnin_runtime_pip_args: --no-index --quiet
      burnin_runtime_host_wheels: /srv/wheels
      burnin_runtime_applications: "true"
      burnin_slurm_drain: "false"
      burnin_slurm_scontrol: sudo -n scontrol
      burnin_slurm_timeout: 1h
  - playbook: driver
    variables:
      nvidia_driver_version: 580
      nvidia_driver_source: nvidia
      nvidia_driver_mirror: /srv/nvidia/repos
      nvidia_driver_key: /srv/nvidia/key.pub
      nvidia_driver_modules: open
      nvidia_driver_fabric_manager: true
      nvidia_driver_cuda_toolkit: 12.8
      nvidia_driver_cudnn: true
      nvidia_driver_reboot: true
      nvidia_driver_reboot_timeout: 600
      nvidia_driver_image: false
  - playbook: driver
    variables:
      nvidia_driver_version: "580.95.05"
      nvidia_driver_source: distribution
      nvidia_driver_modules: proprietary
      nvidia_driver_fabric_manager: auto
      nvidia_driver_cuda_toolkit: "true"
      nvidia_driver_cudnn: "false"
      nvidia_driver_reboot: always
      nvidia_driver_reboot_timeout: 30m
      nvidia_driver_image: auto
  - playbook: wheels
    variables:
      wheels_dir: wheels
      wheels_python: [3.10, "3.12"]
      wheels_arch: aarch64
      wheels_cuda: [12, 13, none]
      wheels_applications: true
      wheels_controller: macos-arm64
      wheels_controller_python: 3.12
  - playbook: driver_upgrade
    variables:
      nvidia_driver_version: 580
      driver_upgrade_canaries: 1
      driver_upgrade_batch: 25%
      driver_upgrade_max_failures: 2
