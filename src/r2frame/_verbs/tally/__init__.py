"""Tallies: states as plain columns, to be stored, and read in place of their rows."""
