"""The fast kernels. They give the reference kernels' results, and the package works without them.

Start at `cpu.table` or `cuda.table`, which say when each kernel applies. A few general kernels
serve every function, because an `Axis` hides how windows are placed and a reducer is a record.
`docs/kernels.md` follows one operator through them.

Kernels here see an array as flat memory without gaps, in the order given in `_engine.problem`.
"""
