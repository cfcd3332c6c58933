"""Each verb's formulas, in numpy on the engine's states. Nothing here knows a host library."""
