"""Searching for small changes to episodes under which a planner fails."""
