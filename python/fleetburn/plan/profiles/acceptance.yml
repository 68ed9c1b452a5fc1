---
description: long enough to heat a host through, for accepting hardware
stages:
  - {kind: gemm, duration: 20m}
  - {kind: gemm, duration: 15m, precision: [fp16, tf32, fp8, int8, fp32, fp64]}
  - {kind: compute, duration: 5m}
  - {kind: memory, duration: 9m}
  - {kind: pulse, duration: 7m}
  - {kind: links, duration: 4m}
