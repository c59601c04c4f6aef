"""Agents, the controller that steps them, and its service loop."""
