"""Traffic models against what real agents did when they met a robot, or each other."""
