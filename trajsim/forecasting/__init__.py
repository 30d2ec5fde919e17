"""Predictors at work: windows, benchmarks, calibration, scoring, and forecasts in the loop."""
