"""Plug-ins: one folder a scenario."""
