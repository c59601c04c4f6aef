"""Simulated plants, and the safety rules that every plant holds."""
