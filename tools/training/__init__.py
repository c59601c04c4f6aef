"""Monotonic policy optimization: train a policy in simulation, to run it in the real-time service."""
