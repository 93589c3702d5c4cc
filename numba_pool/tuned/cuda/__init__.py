"""Tuned CUDA kernels. `table` is their map, and `grid` is the launch that most of them share."""
