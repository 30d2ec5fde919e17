"""What is measured of an episode, and how episodes are summarised."""
