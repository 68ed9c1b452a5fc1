---
description: long enough to heat a host through, for accepting hardware
stages:
  - {kind: gemm, duration: 1h}
