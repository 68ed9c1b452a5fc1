"""Commands with the flags and the output of other burn-in tools, over the same engine."""
