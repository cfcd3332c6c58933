"""What an expression reads, and how to write it for people."""

import re
from math import e

import polars as pl

_NEIGHBOURS = re.compile(
    r"(shift|diff|pct_change|cum_(sum|prod|min|max|count)$|cumulative_eval|rolling|ewm_|interpolate"
    r"|peak_|rle_id|reverse)"
)
"""Methods whose value in a row depends on the rows before or after it. polars does not say."""
_FILLS_FROM_ANY_ROWS = ("min", "max", "mean", "zero", "one")


def is_row_wise(expression: pl.Expr, schema: pl.Schema) -> bool:
    """polars moves a filter ahead of an expression only if no row's value depends on another."""
    rows = pl.LazyFrame(schema={**schema, "r2frame kept": pl.Boolean})
    computed = rows.with_columns(pl.struct(expression).alias("r2frame value"))
    return not computed.filter("r2frame kept").explain().startswith("FILTER")


def meaning(expression: pl.Expr, schema: pl.Schema) -> list[str]:
    """Its text, which another version of polars may unpickle as another, and what it reads."""
    plan = pl.LazyFrame(schema=schema).select(expression).explain(optimized=False)
    return [str(expression), *re.findall(r'col\("(.*?)"\)', plan)]


def _last_call(expression: pl.Expr) -> tuple[str, list[pl.Expr]]:
    """The method that an expression ends with, or "", and its inputs, the receiver first."""
    inputs, text = expression.meta.pop()[::-1], str(expression)
    call = inputs and re.match(re.escape(str(inputs[0])) + r"\.([\w.]+)\(", text)
    return call[1].lower() if call else "", inputs


def neighbour_reader(expression: pl.Expr) -> str | None:
    """A method in it that reads neighbouring rows, outside any `over`."""
    method, inputs = _last_call(expression)
    if method == "over":
        return None
    if _NEIGHBOURS.match(method):
        return method
    if method == "fill_null_with_strategy":
        fills = (inputs[0].fill_null(strategy=how) for how in _FILLS_FROM_ANY_ROWS)  # type: ignore[arg-type]
        if not any(map(expression.meta.eq, fills)):
            return "fill_null"
    if method.startswith(("list.", "arr.", "array.")):  # the others work within a row's list
        inputs = inputs[:1]
    return next(filter(None, map(neighbour_reader, inputs)), None)


def spelled(expression: pl.Expr, name: str, nested: bool = False) -> str:
    """As in `(x - 1).pow(2)`. `name` is the column that any selector in it stands for."""
    text, (method, inputs) = str(expression), _last_call(expression)
    if expression.meta.is_column():
        return expression.meta.output_name()
    if expression.meta.is_column_selection():
        return name
    if not inputs:
        return re.sub(r"^dyn \w+: ", "", text)
    first, *others = (spelled(part, name, nested=True) for part in inputs)
    if method and (not others or (method, others) == ("log", [repr(e)])):
        return first + (".log()" if others else text.removeprefix(str(inputs[0])))
    if method:
        return f"{first}.{method}({', '.join(others)})"
    if len(others) == 1 and text.startswith(left := f"[({inputs[0]}) "):
        operation = f"{first} {text.removeprefix(left).split()[0]} {others[0]}"
        return f"({operation})" if nested else operation
    return text
