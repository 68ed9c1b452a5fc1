---
# For `fleetburn burn --simulate`: eight H100s, of which three must fail.
model: h100
gpus: 8
speed: 20
faults:
  - {gpu: 1, kind: corrupt, how: bit}
  - {gpu: 2, kind: clock_event, bits: 0x24, share: 0.5}
  - {gpu: 3, kind: slow, factor: 0.8}
