"""Scoring planners in the loop and predictors out of it."""
