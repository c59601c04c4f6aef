"""What both the controller and the plant need: kernels, exact arithmetic, clocks and user files."""
