"""Regression on multiple imputations, and how it depends on values missing not at random."""

from reknit.analysis.regression import pool_regression
from reknit.analysis.results import PooledRegression
from reknit.analysis.tipping import TippingPoint, tipping_point

__all__ = ["PooledRegression", "TippingPoint", "pool_regression", "tipping_point"]
