"""What `synthesize_front` returns."""

import csv
import html
import io
import math
from dataclasses import dataclass, replace
from typing import Any

lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator

from cgpkit.circuits.optimization.results import ERROR_METRICS, ErrorMetric, Synthesis, format_figure
from cgpkit.genome.labels import replace_unprintable
lazy from cgpkit.utils.plotting import render_figure

FRONT_MEASURES = ERROR_METRICS | {"max_delay": ErrorMetric("delay", "delay", "ps", "delay (ps)")}


@dataclass(frozen=True, repr=False)
class CircuitParetoFront:
    """The Pareto front of cost against error or delay. An interrupted front lacks the looser bounds.

    Attributes:
        measure: The argument of `synthesize` that had several values.
        bounds: Those values, in ascending order.
        points: A result for each of `bounds`. One that a tighter bound's result dominates is replaced by it.
        interrupted: Whether Ctrl-C or a signal ended the search.
        unmet_bounds: The delay limits that no circuit met. They are not among `bounds`.
    """

    measure: str
    bounds: tuple[float, ...] = ()
    points: tuple[Synthesis, ...] = ()
    interrupted: bool = False
    unmet_bounds: tuple[float, ...] = ()

    def rows(self) -> list[dict[str, Any]]:
        """List the points.

        Returns:
            Each point's `to_dict()`, with its "bound".
        """
        pairs = zip(self.bounds, self.points, strict=True)
        return [{"bound": bound} | point.to_dict() for bound, point in pairs]

    def _list_columns(self) -> list[str]:
        has_errors = not self.points or self.points[0].errors
        sizes = ("area", "delay") if self.points and self.points[0].area is not None else ("depth", "cost")
        errors = [metric.key for metric in ERROR_METRICS.values()] if has_errors else []
        return ["bound", "gates", *sizes, *errors, "evaluations"]

    def to_dict(self) -> dict[str, Any]:
        """Summarize the front.

        Returns:
            What `cgpkit synth --json` prints.
        """
        return {
            "measure": self.measure,
            "verified": all(point.verified for point in self.points),
            "interrupted": self.interrupted,
            "front": self.rows(),
            "unmet_bounds": list(self.unmet_bounds),
        }

    def to_csv(self) -> str:
        """Tabulate the front.

        Returns:
            CSV text with a header and a row for each bound.
        """
        stream = io.StringIO()
        writer = csv.DictWriter(
            stream, (*self._list_columns(), "seed"), extrasaction="ignore", lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows(self.rows())
        return stream.getvalue()

    def draw(self) -> Figure:
        """Plot the front.

        Returns:
            A figure of each circuit's gate count or area against its measured error or delay.
        """
        metric, first = FRONT_MEASURES[self.measure], self.points[0]
        size, initial_size, size_label = "gates", float(first.initial_gates), f"gates ({first.gate_set})"
        if first.initial_area is not None:
            size, initial_size, size_label = "area", first.initial_area, "area"
        coordinates = sorted((row[metric.key], row[size]) for row in self.rows())
        values, sizes = zip(*coordinates, strict=True)
        figure = Figure(figsize=(5.6, 4), layout="constrained")
        axes = figure.add_subplot(xlabel=metric.label, ylabel=size_label)
        axes.plot(values, sizes, "o-", drawstyle="steps-post", clip_on=False)
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        for point in sorted(set(coordinates)):
            label = format_figure(point[1])
            axes.annotate(label, point, xytext=(5, 5), textcoords="offset points", bbox=box, zorder=1)
        if self.measure == "max_delay":  # registers add a constant area, so the axis does not start at 0
            initial = (first.initial_delay or 0, initial_size)
            axes.plot(*initial, "s", color="gray")
            label = f"before the search: {format_figure(initial_size)}"
            axes.annotate(
                label,
                initial,
                xytext=(0, 20),
                textcoords="offset points",
                ha="center",
                color="dimgray",
                arrowprops={"arrowstyle": "-", "color": "gray"},
            )
            axes.margins(x=0.15, y=0.2)
        else:
            axes.axhline(initial_size, color="gray", linestyle=":", label="exact, before the search")
            axes.set_ylim(0, 1.15 * (max(initial_size, *sizes) or 1))
            axes.legend(loc="lower left", frameon=False)
        if (min_value := min(filter(None, values), default=1)) * 20 < max(values):
            axes.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(min_value)), linscale=0.4)
            axes.xaxis.set_major_formatter("{x:,.10g}")
            axes.set_xlim(values[0] / 2, 2 * values[-1])
        axes.yaxis.set_major_locator(MaxNLocator(integer=size == "gates", steps=[1, 2, 5, 10]))
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(replace_unprintable(first.netlist.name), loc="left", parse_math=False)
        return figure

    def to_svg(self) -> str:
        """Render the plot.

        Returns:
            The figure of `draw` as SVG text.
        """
        return render_figure(self.draw(), "svg").decode()

    def __repr__(self) -> str:
        first = self.points[0]
        has_costs = first.initial_cost != first.initial_gates
        columns = [name for name in self._list_columns() if name != "cost" or has_costs]
        initial = f"{first.initial_gates:,} gates ({first.gate_set})"
        if first.area is not None:
            initial = f"area {first.initial_area:,.6g} and delay {first.initial_delay:,.6g} ps"
        table = [[name.replace("_", " ") for name in columns]]
        table += [[format_figure(row[name]) for name in columns] for row in self.rows()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            f"{first.netlist.name}: {initial} before the search",
            *([f"number    {first.reading}"] if first.errors else []),
            *("  ".join(map(str.rjust, row, widths, strict=True)) for row in table),
            *(
                [f"unmet     {', '.join(f'{one:g} ps' for one in self.unmet_bounds)}"]
                if self.unmet_bounds
                else []
            ),
            *first.format_guarantees(),
            f"search    --seed {first.seed}{'; interrupted' if self.interrupted else ''}",
        ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>{self.to_svg()}"


def extend_front(front: CircuitParetoFront, bound: float, result: Synthesis) -> CircuitParetoFront:
    """Return `front` with a point for a looser `bound`: `result`, unless an earlier point dominates it."""
    point = min([result, *front.points], key=lambda one: (one.cost, one.delay or one.depth))
    return replace(front, bounds=(*front.bounds, bound), points=(*front.points, point))
