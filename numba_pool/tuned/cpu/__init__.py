"""Tuned CPU kernels. `table` is their map; `tiles`, `threads`, `terms` and `simd` are shared."""
