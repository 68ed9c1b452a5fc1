---
description: a day under load, for rare faults
stages:
  - {kind: gemm, duration: 24h}
