"""`python -m benchmarks` times vkkit beside its CUDA peers, or beside NumPy where there is no CUDA."""
