"""What every verb shares: arguments are bound to a source, whose rows reduce to a state."""
