"""The cycle of trials, on a plant that does not start them by itself. docs/cycle.md describes it."""
