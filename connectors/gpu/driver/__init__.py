"""CUDA's driver and HIP's runtime."""
