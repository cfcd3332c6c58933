"""`fit`: one linear model per group."""
