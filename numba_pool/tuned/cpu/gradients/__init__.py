"""Backward passes and unpooling on the CPU."""
