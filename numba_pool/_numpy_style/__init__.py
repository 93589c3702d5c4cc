"""The way from a call in NumPy's words, of `reduce_windows` or `moving`, to a request.

`placement` reads where the windows lie, and `reducer_arguments` what is made of each. `call` makes
a request of the two and takes the usual steps, by way of a copy with `borders` if one is needed.
`labelled` and `coordinates` know xarray, and `frames` knows pandas.
"""
