"""The command line, and everything that joins a controller to a plant."""
