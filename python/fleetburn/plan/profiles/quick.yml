---
description: a first look at a host
stages:
  - {kind: gemm, duration: 60s}
