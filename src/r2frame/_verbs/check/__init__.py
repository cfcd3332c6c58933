"""`check`: a gate that passes only if every judged group is known to be good enough."""
