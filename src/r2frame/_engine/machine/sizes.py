"""The sizes at which several parts of the engine change their way of working."""

CACHED_BYTES = 1 << 19
"""Half of a usual core's own cache. A table beyond this is *far*, and fetched ahead of its use."""
SHARED_CACHE_BYTES = 1 << 24
"""Half of a usual last-level cache. Beyond this, fetching ahead no longer hides the misses."""
FEW_ROWS = 2048
"""Up to here a call's time is that of its steps in Python, so the way with fewest steps wins."""
IN_CACHE = 1 << 15
"""The most items in a morsel for numpy, whose temporary arrays then stay in the cache."""
