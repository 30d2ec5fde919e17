"""Gymnasium, Stable-Baselines3 and PettingZoo environments, as adapters on the Simulator."""
