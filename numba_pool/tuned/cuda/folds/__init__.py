"""The GPU's kernels for any `FoldReducer`. `direct` is the one to read first."""
