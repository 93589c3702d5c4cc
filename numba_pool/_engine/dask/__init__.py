"""Dask arrays in, Dask arrays out. Imported by the first call that meets one.

`graph` plans the tasks, `splitting` shares the windows out among them, and `tasks` and `excerpts`
are what a worker runs.
"""
