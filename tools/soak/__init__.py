"""`olcpa soak`: real processes under seeded faults, and the promises that they must keep."""
