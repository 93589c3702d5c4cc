"""The GPU's backward passes, and unpooling. Each gives the same bits on every run."""
