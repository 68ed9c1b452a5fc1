---
argument_specs:
  main:
    short_description: Drain a Slurm node for its burn, and resume it if it passes
    options:
      burnin_slurm_drain:
        description: Drain the node, and wait for its jobs, before the burn.
        type: raw
        default: false
