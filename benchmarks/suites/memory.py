"""Time and memory as the rows grow."""

from functools import partial

from benchmarks.agreement import same_scores
from benchmarks.data import HOSTS, generate, grouping
from benchmarks.isolated import STREAM_REPEATS, in_new_process, score_frame, score_stream
from benchmarks.timing import Result

GROUPS = 100_000


def scaling(options):
    yield f"{10 * options.rows:,} rows, {grouping(GROUPS)}", _scaling


def stream(options):
    block_rows = options.rows // 5
    label = f"{block_rows * STREAM_REPEATS:,} rows, {grouping(GROUPS)}, one run"
    yield label, partial(_stream, block_rows=block_rows)


def _scaling(options):
    for host in HOSTS:
        (base_ms, base_mb), (ms, mb) = (
            in_new_process(score_frame, rows, options.seed, GROUPS, host)
            for rows in (options.rows, 10 * options.rows)
        )
        note = (
            f"{ms / base_ms:.1f}x the time of {options.rows:,} rows; "
            f"extra peak memory {mb:.0f} MB against {base_mb:.0f} MB"
        )
        yield Result(host, ms, note=note)


def _stream(options, block_rows):
    layout = block_rows, options.seed, GROUPS
    peak, ms, ours = in_new_process(score_stream, *layout, False)
    rivals, note = {}, f"peak RSS {peak:,.0f} MB"
    if not options.ours_only:
        peak, rivals["DuckDB"], theirs = in_new_process(score_stream, *layout, True)
        same_scores(generate(*layout), ours, theirs)
        note += f" (DuckDB {peak:,.0f} MB)"
    yield Result("pyarrow", ms, rivals, note)
