---
description: long enough to heat a host through, for accepting hardware
stages:
  - {kind: gemm, duration: 15m18s}
  - {kind: gemm, duration: 13m30s, precision: [fp16, tf32, fp8, int8, fp32, fp64]}
  - {kind: compute, duration: 4m30s}
  - {kind: memory, duration: 8m6s}
  - {kind: pulse, duration: 4m30s}
  - {kind: units, duration: 4m30s}
  - {kind: links, duration: 3m36s}
  # A lone GPU gives this tenth of the time to the other stages.
  - {kind: collective, duration: 6m, required: false}
