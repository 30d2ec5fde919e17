"""Which robot goes where, among which traffic: suites, and how they are mined."""
