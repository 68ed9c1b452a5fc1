"""Runs the applications LMR and LMC: LAMMPS on its rhodopsin and colloid inputs."""
