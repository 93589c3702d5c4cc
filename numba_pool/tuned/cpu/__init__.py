"""Tuned CPU kernels. `table` says when each applies, and `threads` runs them on all cores."""
