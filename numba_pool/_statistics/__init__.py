"""`reduce_windows` and `moving`: their arguments, their reference kernels and labelled data."""
