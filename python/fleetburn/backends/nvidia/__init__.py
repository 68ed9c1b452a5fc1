"""Real hardware: the only code that knows CUDA and NVML."""
