"""The path of a call: `public` describes its arrays, `plan` decides once, and `run` does it.

Nothing here knows which library an array belongs to.
"""
