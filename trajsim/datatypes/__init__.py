"""The records that pass between the layers: recordings, states, observations and forecasts."""
