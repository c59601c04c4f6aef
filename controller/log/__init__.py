"""The session log: recording, reading, playing back and replaying."""
