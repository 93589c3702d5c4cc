"""Tuned CUDA kernels. `table` says when each applies. Read `folds.direct` first."""
