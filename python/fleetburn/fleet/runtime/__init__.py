"""Decides what a host needs in order to burn: Python, wheels, applications and the library."""
