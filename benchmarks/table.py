"""Results as Markdown."""

import platform
from importlib.metadata import version
from statistics import geometric_mean

import psutil

LIBRARIES = ("numba", "pandas", "polars", "pyarrow", "duckdb", "polars-ds", "scikit-learn")


def setting(options):
    return (
        f"{options.rows:,} rows unless stated, seed {options.seed}. {platform.machine()}, "
        f"{psutil.cpu_count()} CPUs, {psutil.virtual_memory().total / 2**30:.0f} GiB. "
        f"Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
        + ". Ratio is the fastest rival's time over ours."
    )


def header(suite):
    return (
        f"\n### {suite}\n\n"
        "| Workload | Host | r2frame ms | Fastest rival | Rival ms | Ratio | Notes |\n"
        "|---|---|--:|---|--:|--:|---|"
    )


def row(workload, result, all_rivals):
    ranked = [(name, _ms(ms)) for name, ms in sorted(result.rivals.items(), key=lambda r: r[1])]
    fastest = (*ranked[0], f"{result.ratio:.2f}x") if ranked else ("", "", "")
    others = [f"{name} {ms}" for name, ms in ranked[1:] if all_rivals]
    notes = "; ".join(filter(None, [result.note, *others]))
    return f"| {' | '.join([workload, result.host, _ms(result.ms), *fastest, notes])} |"


def footer(results):
    ratios = [result.ratio for result in results if result.rivals]
    if not ratios:
        return ""
    return f"\nMinimum {min(ratios):.2f}x, geometric mean {geometric_mean(ratios):.2f}x."


def _ms(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
