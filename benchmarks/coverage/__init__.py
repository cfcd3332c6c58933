"""How often intervals cover the truth, and how often tests raise true and false alarms."""
