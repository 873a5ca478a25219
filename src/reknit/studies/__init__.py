"""The published experiments and the simulated cohorts."""
