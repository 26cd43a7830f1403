"""Run the benchmark, and rewrite the figures of the Benchmarks appendix.

An argument that names a section runs and rewrites that section. Any other word runs the workloads
whose names hold it, and writes nothing. The sweep comes last, and only prints.
"""

import sys
from collections.abc import Callable
from types import ModuleType

from tools.bench import cluster, contests, growth, jobs, matched, mixed, report, sweep

# For each section of workloads: the module that runs one, the workloads, and their table.
TABLES: dict[str, tuple[ModuleType, list, Callable]] = {
    "contests": (contests, contests.CONTESTS, report.contests),
    "jobs": (contests, jobs.WHOLE_JOBS, report.whole_jobs),
    "pairs": (contests, contests.PAIRS, report.contests),
    "matched": (matched, matched.WORKLOADS, report.grouped),
    "mixed": (mixed, mixed.WORKLOADS, report.grouped),
    "growth": (growth, growth.JOBS, report.growth),
}
OTHERS: dict[str, Callable[[], str]] = {
    "machine": report.machine,
    "start-up": lambda: report.start_up(growth.start_up()),
    "cluster": lambda: report.cluster(cluster.run()),
}


def main(words: list[str]) -> None:
    sections = set(words or [*TABLES, *OTHERS, "sweep"])
    words = [word for word in words if word not in {*TABLES, *OTHERS, "sweep"}]
    for section, (runner, workloads, table) in TABLES.items():
        results = []
        for workload in workloads:
            if section in sections or any(word in workload.name for word in words):
                results.append(result := runner.run(workload))
                is_race = runner is contests
                print(report.every_entrant(result) if is_race else table([result]), flush=True)
        if section in sections:
            report.write(section, table(results))
            if section == "contests":
                report.save_plot(results)
    for section in filter(sections.__contains__, OTHERS):
        figures = OTHERS[section]()
        print(figures, flush=True)
        report.write(section, figures)
    if "sweep" in sections:
        print(report.slowest(list(sweep.run([]))))


if __name__ == "__main__":
    main(sys.argv[1:])
