"""The formulas that several verbs share, in numpy on the sums of a state."""
