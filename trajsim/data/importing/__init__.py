"""Anyone's table of tracks: file -> Table of cells -> Tracks in SI units -> a file of our own."""
