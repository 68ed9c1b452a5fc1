"""Drains and resumes nodes through Slurm's scontrol."""
