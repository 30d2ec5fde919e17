"""Episodes (a robot's route among recorded traffic), suites of them, and how they are mined."""
