"""Results as Markdown."""

from statistics import geometric_mean

from benchmarks.results import COLUMNS

GAIN = "Previous version over this one"


def document(runs):
    sections = [*_settings(runs), "## Suites", means(runs), "## Losses", losses(runs), "## Results"]
    return "\n\n".join([*sections, *map(workloads, runs)])


def means(runs):
    rows = []
    for run in runs:
        ratios = [run.ratio(result) for result in run.compared]
        gains = [result.gain for result in run.results if result.previous]
        failed = sum(bool(result.error) for result in run.results)
        cells = f"{len(run.results) - failed}" + (f", {failed} failed" if failed else "")
        worst = times((max if run.cost else min)(ratios)) if ratios else ""
        better = ("lower" if run.cost else "higher") if ratios else ""
        gain = f"{_mean(gains)}; worst {times(min(gains))}" if gains else ""
        rows.append([run.suite, cells, _mean(ratios), worst, better, gain])
    return _table(["Suite", "Cells", "Geometric mean", "Worst", "Better is", GAIN], rows)


def losses(runs):
    """Every cell that a rival or the previous version wins, by however little, or that failed."""
    rows = []
    for run in runs:
        for workload, results in run.by_workload().items():
            lost = [one for one in results if one.others and one.lead < 1 and not run.cost]
            slower = [one for one in results if one.previous and one.gain < 1]
            entries = [
                _joined((f"{r.host} {times(r.lead)} ({r.best_other})" for r in lost), ", "),
                _joined((f"{r.host} {times(r.gain)}" for r in slower), ", "),
                _joined(r.error for r in results),
            ]
            if any(entries):
                rows.append([run.suite, workload, *entries])
    header = ["Suite", "Workload", "Behind a rival", "Behind the previous version", "Failed"]
    return _table(header, rows) if rows else "None."


def workloads(run):
    rows = []
    for workload, results in run.by_workload().items():
        ours = {r.column: _ours(run, r) for r in results if not r.error}
        against = _joined(_other(r, r.best_other) for r in results if r.others)
        gains = " / ".join(times(r.gain) for r in results if r.previous)
        hosts = [ours.get(column, "") for column in COLUMNS]
        rows.append([workload, *hosts, against, gains, _joined(r.error for r in results)])
    table = _table(["Workload", *COLUMNS, "Against", GAIN, "Failed"], rows)
    return f"### {run.suite}\n\n{run.about}\n\n{table}"


def progress(run, result):
    """A line for the terminal, with every side's figure."""
    if result.error:
        return f"{run.suite}: {result.workload}: failed: {result.error}"
    others = [_other(result, name) for name in sorted(result.others, key=result.others.get)]
    previous = [f"previous {_amount(result.previous, result.unit)}"] if result.previous else []
    figures = "; ".join([_ours(run, result), *previous, *others, f"{result.draws} draws"])
    return f"{run.suite}: {result.workload} [{result.host}] {figures}"


def times(ratio):
    return f"{ratio:.2f}x" if ratio >= 0.1 else f"{ratio:.2g}x"


def _settings(runs):
    suites = {}
    for run in runs:
        suites.setdefault(run.setting, []).append(run.suite)
    if len(suites) == 1:
        return list(suites)
    return [f"{', '.join(names)}: {setting}" for setting, names in suites.items()]


def _table(header, rows):
    """Leaves out the columns that are empty."""
    used = [i for i in range(len(header)) if any(row[i] for row in rows)]
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line[i] for i in used)} |" for line in lines)


def _ours(run, result):
    amount = _amount(result.value, result.unit)
    return f"{times(run.ratio(result))} ({amount})" if result.others else amount


def _other(result, name):
    return f"{name} {_amount(result.others[name], result.unit)}"


def _joined(texts, separator=" / "):
    return separator.join(dict.fromkeys(filter(None, texts)))


def _mean(ratios):
    return times(geometric_mean(ratios)) if ratios else ""


def _amount(value, unit):
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
