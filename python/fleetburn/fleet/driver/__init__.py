"""Chooses and plans the installation of the NVIDIA driver on a host."""
