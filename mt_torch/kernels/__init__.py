"""The runtime of fused kernels: devices, threads, compilers and their cache."""
