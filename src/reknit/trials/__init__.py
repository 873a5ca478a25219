"""Randomised trials: the arms, and what is assumed of patients after they drop out."""
