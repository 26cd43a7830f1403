"""The benchmark's figures, written between the markers of the Benchmarks appendix."""

import os
import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from tools.bench.sweep import LARGE, SMALL, Timing

BOOK = Path(__file__).parents[2] / "book"
PACKAGES = (
    "numpy",
    "scipy",
    "statsmodels",
    "scikit-learn",
    "glum",
    "rustystats",
    "firthmodels",
    "marginaleffects",
    "gpboost",
)

Result = dict[str, Any]


def write(section: str, figures: str) -> None:
    page = BOOK / "benchmarks.md"
    pattern = rf"(?s)(% begin {section}\n).*?(% end\n)"
    page.write_text(re.sub(pattern, rf"\1\n{figures}\n\n\2", page.read_text("utf-8")), "utf-8")


def contests(raced: list[Result]) -> str:
    columns = ["workload", "binomlit", "fastest peer", "ratio", "target"]
    return _table(columns, map(_contest_row, raced))


def whole_jobs(raced: list[Result]) -> str:
    """A row for each job and a column for each size. A ratio under its target is bold."""
    cells: dict[str, dict[str, str]] = {}
    for result in raced:
        job, size = result["name"].rsplit(", ", 1)
        ratio = _marked(_ratio(result), result["target"])
        cells.setdefault(job, {})[size] = f"{ratio} ({_time(result['seconds']['binomlit'])})"
    return _table(["job", *cells[job]], ([job, *row.values()] for job, row in cells.items()))


def grouped(results: list[Result]) -> str:
    """Each entrant has its seconds, its distance from the answer or None, and a target or None."""

    def cell(seconds: float, error: float | None, target: int | None, ours: float) -> str:
        ratio = f": {_marked(seconds / ours, target or 0)} times" * bool(seconds != ours)
        off = "" if error is None else f", {error:.1g} se off" * bool(error >= 1e-3)
        return _time(seconds) + ratio + off

    def row(result: Result) -> list[str]:
        ours = result["entrants"]["binomlit"][0]
        entrants = result["entrants"].values()
        return [result["name"], *(cell(*one, ours) if one else "not installed" for one in entrants)]

    return _table(["workload", *results[0]["entrants"]], map(row, results))


def growth(grown: list[Result]) -> str:
    rows = (
        [one["name"], f"{one['size']:,}", *map(_cost, one["seconds"], one["megabytes"])]
        for one in grown
    )
    return _table(["job", "size", "at that size", "at ten times"], rows)


def start_up(seconds: Result) -> str:
    return _table(["program", "time"], ([f"`{name}`", _time(s)] for name, s in seconds.items()))


def slowest(timings: list[Timing]) -> str:
    """The ten slowest calls on small tables, and on large ones."""
    parts = []
    for sizes in (SMALL, LARGE):
        chosen = sorted((one for one in timings if one.rows in sizes), reverse=True)
        rows = ([one.call, one.case, f"{one.rows:,}", _time(one.seconds)] for one in chosen[:10])
        parts += [
            f"Of {len(chosen):,} calls on {sizes[0]:,} and {sizes[1]:,} rows, "
            f"{sum(one.seconds > 1 for one in chosen)} take over a second. The slowest:",
            _table(["call", "fit", "rows", "time"], rows),
        ]
    return "\n\n".join(parts)


def every_entrant(result: Result) -> str:
    lines = [
        f"{result['name']}: {_ratio(result):.2f} times, against a target of {result['target']}"
    ]
    for name, seconds in sorted(result["seconds"].items(), key=lambda entry: entry[1]):
        lines.append(f"    {name:32}{_cost(seconds, result['megabytes'][name])}")
    return "\n".join(lines + [f"    {name:32}did not agree" for name in result["disagreed"]])


def _marked(ratio: float, target: float) -> str:
    """Rounded down, so that a miss never prints as its target."""
    return f"{int(ratio * 10) / 10}" if ratio >= target else f"**{int(ratio * 10) / 10}**"


def _fastest_peer(result: Result) -> str:
    return min(result["seconds"].keys() - {"binomlit"}, key=result["seconds"].get)


def _ratio(result: Result) -> float:
    return result["seconds"][_fastest_peer(result)] / result["seconds"]["binomlit"]


def _contest_row(result: Result) -> list[str]:
    peer, ratio, target = _fastest_peer(result), _ratio(result), result["target"]
    ours, theirs = (_cost(result["seconds"][n], result["megabytes"][n]) for n in ("binomlit", peer))
    verdict = f"{target}, met" if ratio >= target else f"{target}, **missed**"
    return [result["name"], ours, f"{peer}: {theirs}", f"{int(ratio * 10) / 10}", verdict]


def _time(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 0.995 else (seconds * 1e3, "ms")
    return f"{float(f'{value:.2g}'):g}\N{NO-BREAK SPACE}{unit}"


def _cost(seconds: float, megabytes: float) -> str:
    memory = f", {megabytes:,.0f}\N{NO-BREAK SPACE}MB" if megabytes >= 1 else ""
    return _time(seconds) + memory


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return (
        f"The figures here are from {os.cpu_count()} cores ({processor[0] if processor else '?'}), "
        f"with Python {platform.python_version()}, {versions}."
    )


def cluster(result: Result) -> str:
    return (
        "A design of {rows:,} × {columns} takes {data_megabytes:,.0f} MB. On {workers} Dask "
        "workers limited to {limit_megabytes:,} MB between them, it is fitted in {seconds:.0f} s, "
        "which includes making each chunk afresh in every pass. No worker holds more than "
        "{peak_worker_megabytes:.0f} MB, the calling process grows by "
        "{peak_client_megabytes:.0f} MB, and every coefficient is within "
        "{largest_error_in_se:.1f} standard errors of the one that made the data."
    ).format(**result)


def save_plot(raced: list[Result]) -> None:
    figure = Figure(figsize=(7, 1 + 0.3 * len(raced)), layout="constrained")
    axes = figure.subplots()
    names, ratios = [result["name"] for result in raced], [_ratio(result) for result in raced]
    axes.axvline(1, color="grey", linewidth=1)
    axes.hlines(names, 1, ratios, color="#0b5fa5", linewidth=1)
    axes.plot(ratios, names, "o", color="#0b5fa5", label="measured")
    targets = [result["target"] for result in raced]
    axes.plot(targets, names, "|", color="#c8500a", markersize=12, mew=2, label="target")
    axes.set(xscale="log", xlabel="fastest peer's time over binomlit's")
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100, 200], map(str, ticks))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(BOOK / "_static" / "benchmarks.png", dpi=130)
