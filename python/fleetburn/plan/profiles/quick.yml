---
description: a first look at every part of each GPU
stages:
  - {kind: gemm, duration: 18.9s}
  - {kind: gemm, duration: 13.5s, precision: [fp16, tf32, fp8, int8, fp32, fp64]}
  - {kind: compute, duration: 3.6s}
  - {kind: memory, duration: 5.4s}
  - {kind: pulse, duration: 4.5s}
  - {kind: units, duration: 4.5s}
  - {kind: links, duration: 3.6s}
  # A lone GPU gives this tenth of the time to the other stages.
  - {kind: collective, duration: 6s, required: false}
