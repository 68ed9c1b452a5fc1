---
description: a first look at every part of each GPU
stages:
  - {kind: gemm, duration: 21s}
  - {kind: gemm, duration: 15s, precision: [fp16, tf32, fp8, int8, fp32, fp64]}
  - {kind: compute, duration: 7s}
  - {kind: memory, duration: 6s}
  - {kind: pulse, duration: 7s}
  - {kind: links, duration: 4s}
