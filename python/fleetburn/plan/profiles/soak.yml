---
description: a day under load, for rare faults
repeat: 4
stages:
  - {kind: gemm, duration: 90m}
  - {kind: gemm, duration: 81m, precision: [fp16, tf32, fp8, int8, fp32, fp64]}
  - {kind: compute, duration: 27m}
  - {kind: memory, duration: 54m}
  - {kind: pulse, duration: 27m}
  - {kind: units, duration: 27m}
  - {kind: links, duration: 18m}
  # A lone GPU gives this tenth of the time to the other stages.
  - {kind: collective, duration: 36m, required: false}
