"""Reproducing the tables and findings of the two papers that trajsim implements."""
