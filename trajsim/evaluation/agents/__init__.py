"""Turning whatever is given as `agent` into an Agent."""
