---
description: a day under load, for rare faults
repeat: 4
stages:
  - {kind: gemm, duration: 2h}
  - {kind: gemm, duration: 90m, precision: [fp16, tf32, fp8, int8, fp32, fp64]}
  - {kind: compute, duration: 30m}
  - {kind: memory, duration: 1h}
  - {kind: pulse, duration: 40m}
  - {kind: links, duration: 20m}
