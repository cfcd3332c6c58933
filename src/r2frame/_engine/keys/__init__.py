"""Keys to group codes, and the groups' order."""
