"""Importing any table of tracks: file -> Table of cells -> tracks in SI units -> Parquet file."""
