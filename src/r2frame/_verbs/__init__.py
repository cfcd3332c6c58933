"""A module or a folder for each verb. Nothing here knows a frame library."""
