"""Patients over time and within centres: their Structures, and the default engine for series."""
