---
description: the ten real applications of the Cactus suite, and a transformer
stages:
  - {kind: GRU, duration: 10s}
  - {kind: GST, duration: 10s}
  - {kind: GMS, duration: 36s}
  - {kind: LMR, duration: 12s}
  - {kind: LMC, duration: 12s}
  - {kind: DCG, duration: 8s}
  - {kind: NST, duration: 8s}
  - {kind: RFL, duration: 8s}
  - {kind: SPT, duration: 8s}
  - {kind: LGT, duration: 8s}
  - {kind: LLM, duration: 8s}
