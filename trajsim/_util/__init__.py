"""Plumbing that knows nothing of traffic: files, caches, tensor trees, workers and errors."""
