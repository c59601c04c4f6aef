"""The page that `olcpa report` writes."""
