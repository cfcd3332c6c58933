"""`totals=True`: a verb's rows for each leading subset of the keys, as in SQL's ROLLUP."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from r2frame._engine import Array
from r2frame._query.arguments import flag
from r2frame._query.keys import Keys
from r2frame._query.query import Query
from r2frame._query.source import Table
from r2frame._query.state import State
from r2frame._query.tables import joined, long_table

Described = tuple[Keys, Sequence[dict[str, Any]]]
"""The groups of a state, and each model's columns for them."""


def tabulate(
    query: Query, describe: Callable[[State], Described], totals: Any
) -> Callable[[State], Table]:
    """What turns a state into a verb's result. Each level is described on its own."""
    totals = flag("totals", totals)

    def finish(state: State) -> Table:
        keys, models = describe(state)
        if not totals:
            return long_table(query, keys, models)
        groups = len(models[0]["n"])
        parts, lasts = [models], [np.arange(groups)]
        for level in reversed(range(len(keys))):
            state = state.roll_up(at for at in range(len(state.keys)) if at != level)[0]
            parts.append(describe(state)[1])
            lasts.append(_last_members(keys, level) if level else np.array([groups - 1]))
        levels = np.arange(len(keys), -1, -1).repeat(list(map(len, lasts)))
        last = np.concatenate(lasts)
        order = last.argsort(kind="stable")  # a subtotal follows its last member
        models = [
            {name: joined([part[name] for part in own], order) for name in own[0]}
            for own in zip(*parts, strict=True)
        ]
        return long_table(query, keys.leading(last[order], levels[order]), models, levels[order])

    return finish


def _last_members(keys: Keys, level: int) -> Array:
    members = keys.pick(range(level)).segments()
    return members.order.take(members.starts[1:] - 1)
