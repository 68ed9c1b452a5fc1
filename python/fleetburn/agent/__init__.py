"""Carries out a plan on one host: a supervisor, and for each GPU a worker and a sampler."""
