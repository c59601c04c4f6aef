"""Benchmarks of learning and of speed."""
