"""The way from a call of `reduce_windows` to its kernels.

`call` takes the usual steps: describe the arrays, get the plan, run it. `axes` reads where the
windows lie and `reduction` what is made of each, and `plan` turns the two into a plan. `functions`
compiles a user's function, `rounding` converts results, and `labelled` knows xarray.
"""
