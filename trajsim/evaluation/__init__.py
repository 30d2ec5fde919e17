"""Closed-loop evaluation of agents: rollouts, metrics, saved runs and stress searches."""
