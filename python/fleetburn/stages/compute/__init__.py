"""The stage `compute` runs the same arithmetic on every SM and checks it against the CPU."""
