"""How a query is run on polars and on DuckDB."""

from functools import partial

import duckdb

DATABASE = duckdb.connect()
DATABASE.execute("SET enable_progress_bar = false")


def on_both_engines(query, name="polars"):
    return {
        f"{name} {engine}": partial(query.collect, engine=engine)
        for engine in ("streaming", "in-memory")
    }


def aggregate(frame, by, **columns):
    return frame.group_by(by).agg(**columns).sort(by) if by else frame.select(**columns)


def sql_aggregate(relation, by, columns):
    grouping = f"GROUP BY ALL ORDER BY {', '.join(by)}" if by else ""
    sql = f"SELECT {', '.join([*by, *columns])} FROM source {grouping}"
    return relation.query("source", sql).to_arrow_table()
