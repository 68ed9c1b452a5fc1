"""Implements the interfaces for real GPUs, through CUDA and NVML."""
