"""Reports on runs: a self-contained HTML page, the leaderboard and the study."""
