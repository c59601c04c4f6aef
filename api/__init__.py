"""A real-time controller that learns to balance a cart-pole while it runs."""
