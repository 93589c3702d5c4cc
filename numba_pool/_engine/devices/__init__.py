"""Compiling, caching and starting a kernel, on the CPU and on a GPU. Nothing here knows pooling."""
