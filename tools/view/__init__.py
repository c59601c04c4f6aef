"""The live views of a session: in the terminal, and in a browser. Each runs in a process of its own."""
