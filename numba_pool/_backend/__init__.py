"""Memory and devices: whose an array is, and how a kernel is compiled and started on it.

Nothing here knows what pooling is.
"""
