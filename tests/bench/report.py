"""Merges the parts' results into report.json, report.md and the plots."""

import json
from pathlib import Path
from typing import Any, Iterable, Sequence

from rig import Row
from targets import TARGETS, judge, number

LOAD_COLUMNS = {"p50_us": "p50 µs", "p99_us": "p99 µs", "p999_us": "p99.9 µs",
                "per_s": "Entries a second", "checked": "Read back"}
NOT_FIGURES = {"system", "case", "run"}


def table(head: Sequence[str], lines: Iterable[Sequence[object]]) -> list[str]:
    return ["", *(f"| {' | '.join(map(str, line))} |"
                  for line in (head, ["---"] * len(head), *lines)), ""]


def words(values: dict[str, Any]) -> str:
    return ", ".join(f"{key} {number(value) if isinstance(value, float) else value}"
                     for key, value in values.items())


def remarks(row: Row) -> str:
    parts = [words(row["settings"])]
    if len(row.get("rounds", [])) > 1:
        parts.append(f"rounds from {number(min(row['rounds']))} to {number(max(row['rounds']))}")
    parts += [f"**{flag}**" for flag in ("emulated", "overloaded", "election") if row.get(flag)]
    return "; ".join(filter(None, parts))


def load_table(rows: list[Row]) -> list[str]:
    return table(["System", "Case", *LOAD_COLUMNS.values(), "Client and spread"], (
        [row["system"], row["case"].split("/")[-1],
         *(number(row[key]) if row.get(key) else "" for key in LOAD_COLUMNS), remarks(row)]
        for row in rows))


def figures(row: Row) -> str:
    return words({key: value for key, value in row.items()
                  if key not in NOT_FIGURES and isinstance(value, (int, float))})


def sweeps_of(rows: list[Row]) -> dict[str, list[Row]]:
    """A point of a sweep has the case SWEEP/NUMBER."""
    sweeps: dict[str, list[Row]] = {}
    for row in rows:
        if "/" in row["case"]:
            sweeps.setdefault(row["case"].split("/")[0], []).append(row)
    return sweeps


def describe_part(part: Row) -> str:
    stolen = part["stolen_s"] / part["took_s"]
    return (f"{part['part']} ({part['took_s']:.0f} s, {stolen:.0%} stolen"
            f"{', FAILED' if part['failure'] else ''})")


def markdown(parts: list[Row], rows: list[Row], verdicts: list[Row], plots: list[str]) -> str:
    lines = ["# Benchmark", "", "Figures on `shm` and loopback are same-host, and the lab's are "
             "emulated: neither is a network measurement.", "", "## Targets"]
    lines += table(["Target", "Verdict", "Figures"], (list(v.values()) for v in verdicts))
    lines += ["## Latency and rate"]
    lines += load_table([row for row in rows if "settings" in row and "/" not in row["case"]])
    lines += ["## Failover, work and memory"]
    lines += table(["System", "Case", "Figures"], (
        [row["system"], row["case"], figures(row)] for row in rows if "settings" not in row))
    for row in rows:
        if "top_functions" in row:
            lines += [f"## {row['system']}: the leader's instructions for one commit"]
            lines += table(["Function", "Instructions"], row["top_functions"].items())
    for name, points in sweeps_of(rows).items():
        lines += [f"## {name.capitalize()}", *load_table(points)]
    lines += ["## Plots", "", *(f"![{Path(plot).stem}]({plot})" for plot in plots), "", "## Runs"]
    runs: dict[str, list[Row]] = {}
    for part in parts:
        runs.setdefault(part["run"]["began"], []).append(part)
    for same in runs.values():
        names = ", ".join(map(describe_part, same))
        lines += table(["", ""], [*same[0]["run"].items(), ("parts", names)])
    return "\n".join(lines)


def write(output: Path, order: Iterable[str], with_plots: bool) -> list[Row]:
    """Gives the verdicts."""
    files = (output / "parts" / f"{name}.json" for name in order)
    parts = [json.loads(file.read_text()) for file in files if file.exists()]
    rows = [{**row, "run": part["run"]["began"]} for part in parts for row in part.pop("rows")]
    verdicts = [judge(target, rows) for target in TARGETS]
    plots = []
    if with_plots:
        from plots import draw_all  # only here, since the smoke test goes without matplotlib
        plots = draw_all(output, rows, sweeps_of(rows))
    (output / "report.json").write_text(
        json.dumps({"verdicts": verdicts, "rows": rows, "parts": parts}, indent=1) + "\n")
    (output / "report.md").write_text(markdown(parts, rows, verdicts, plots))
    return verdicts
