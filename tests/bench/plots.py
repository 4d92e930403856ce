"""The report's pictures."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure  # type: ignore[import]

from rig import Row
from targets import number

LABELS = {"p50_us": "p50, µs", "p99_us": "p99, µs", "p999_us": "p99.9, µs",
          "per_s": "entries a second", "gap_p50_us": "gap after a kill, p50, µs"}
ACROSS = {"size": "bytes in an entry", "rate": "entries offered a second"}
SCALES = {"members": "linear", "handles": "symlog", "readers": "symlog"}


def panels(title: str, count: int) -> tuple[Any, Any]:
    figure = Figure(figsize=(5.5 * count, 4.2), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(1, count)


def draw_overview(rows: list[Row]) -> Any:
    figure, axes = panels("Three members on one host, 64-byte entries", 3)
    for panel, case, key in zip(axes, ("single", "pipelined", "kill"),
                                ("p50_us", "per_s", "gap_p50_us")):
        bars = sorted((row[key], row["system"]) for row in rows
                      if row["case"] == case and "emulated" not in row)
        if bars:
            values, names = zip(*bars)
            colours = ["C0" if name.startswith("Baton") else "C7" for name in names]
            drawn = panel.barh(names, values, color=colours, log=True)
            panel.bar_label(drawn, [number(value) for value in values], padding=3)
            panel.set_xlim(values[0] / 4, values[-1] * 8)
        panel.set(xlabel=LABELS[key], title=case)
    return figure


def draw_sweep(name: str, points: list[Row], systems: list[str]) -> Any:
    keys = ["p50_us", "p99_us", "p999_us" if name == "fixed rate" else "per_s"]
    figure, axes = panels(f"{name.capitalize()}, on one host", len(keys))
    across = name.split()[-1]
    for panel, key in zip(axes, keys):
        for colour, system in enumerate(systems):
            line = [(int(row["case"].split("/")[1]), row[key]) for row in points
                    if row["system"] == system and not row.get("overloaded")]
            if line:
                panel.plot(*zip(*line), "o-", label=system, color=f"C{colour}")
        panel.set(xlabel=ACROSS.get(across, across), ylabel=LABELS[key], yscale="log",
                  xscale=SCALES.get(across, "log"))
        panel.grid(alpha=0.3)
    axes[0].legend(fontsize="small")
    return figure


def draw_memory(row: Row) -> Any:
    figure, axes = panels("Each member's memory under saturation", 2)
    for panel, kind in zip(axes, ("private", "resident")):
        panel.plot([[kib / 1024 for kib in sample] for sample in row[f"{kind}_kib"]])
        panel.set(xlabel="turns", ylabel=f"{kind}, MiB", ylim=(0, None))
    return figure


def draw_all(output: Path, rows: list[Row], sweeps: dict[str, list[Row]]) -> list[str]:
    """Gives the files' names."""
    systems = list(dict.fromkeys(row["system"] for points in sweeps.values() for row in points))
    figures = {"overview": draw_overview(rows)}
    figures.update((name, draw_sweep(name, points, systems)) for name, points in sweeps.items())
    figures.update(("saturation", draw_memory(row)) for row in rows if row["case"] == "saturation")
    names = [f"{name.replace(' ', '-')}.png" for name in figures]
    for name, figure in zip(names, figures.values()):
        figure.savefig(output / name)
    return names
