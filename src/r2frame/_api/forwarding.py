"""Hand a method's arguments to its verb, so that only its signature lists them."""

from typing import Any


def forwarded(variables: dict[str, Any]) -> dict[str, Any]:
    """A method's `locals()`, before it sets any, with its source in place of `self`."""
    arguments = variables.copy()
    arguments["source"] = arguments.pop("self")._source
    return arguments
