"""Liberty's units and timing tables, converted to ps and fF."""

import re
from itertools import pairwise

import numpy as np

from cgpkit.circuits.io.liberty_syntax import Group, split_values
from cgpkit.circuits.io.parsing import quote
from cgpkit.circuits.networks.cell_descriptions import LookupTable

_UNITS = {
    "time_unit": ({"fs": 1e-3, "ps": 1.0, "ns": 1e3, "us": 1e6}, 'time_unit : "1ns";'),
    "capacitive_load_unit": ({"ff": 1.0, "pf": 1e3, "nf": 1e6}, "capacitive_load_unit (1, pf);"),
}
_LOAD = "total_output_net_capacitance"
_AXIS_BY_VARIABLE = {
    "input_net_transition": 0,
    "input_transition_time": 0,
    "constrained_pin_transition": 0,
    _LOAD: 1,
    "related_pin_transition": 1,
}


class TableReader:
    """Reads the tables of one `library` group.

    Attributes:
        time_scale: The library's unit of time, in ps.
        capacitance_scale: Its unit of capacitance, in fF.
    """

    def __init__(self, library: Group) -> None:
        if (model := library.attributes.get("delay_model", "table_lookup")) != "table_lookup":
            raise library.make_error(f"has the delay_model {quote(model)}; only table_lookup is supported")
        self.time_scale = _read_unit(library, "time_unit")
        self.capacitance_scale = _read_unit(library, "capacitive_load_unit")
        self._templates = {group.name: group for group in library.get_groups("lu_table_template")}
        self._templates.setdefault("scalar", Group("lu_table_template", "scalar", library.line))

    def read_table(self, timing: Group, kind: str) -> LookupTable | None:
        """Return the table `kind` of a timing group, such as "cell_rise", or None if it has none."""
        if not (groups := timing.get_groups(kind)):
            return None
        table = groups[-1]
        if (template := self._templates.get(table.name)) is None:
            raise table.make_error("names a lu_table_template that the library does not define")
        variables = [name for number in "123" if (name := template.attributes.get(f"variable_{number}"))]
        points = [self._read_axis(table, template, *item) for item in enumerate(variables, 1)]
        values = np.array(table.get_numbers("values")) * self.time_scale
        shape = [len(axis) for axis in points]
        if values.size != np.prod(shape):
            raise table.make_error(f"has {values.size} values, but its indices need {np.prod(shape):.0f}")
        values = values.reshape(shape)
        # A third variable, such as the load on another output, is taken at its worst.
        roles = [_AXIS_BY_VARIABLE.get(name) for name in variables]
        values = values.max(axis=tuple(index for index, role in enumerate(roles) if role is None))
        axes = {role: axis for role, axis in zip(roles, points, strict=True) if role is not None}
        if len(axes) != values.ndim:
            raise template.make_error("has two variables for the same quantity")
        rows, columns = axes.get(0, [0.0]), axes.get(1, [0.0])
        values = (values.T if list(axes) == [1, 0] else values).reshape(len(rows), len(columns))
        rows, columns = (axis if len(axis) > 1 else [axis[0], axis[0] + 1] for axis in (rows, columns))
        values = np.broadcast_to(values, (len(rows), len(columns)))
        return LookupTable(tuple(rows), tuple(columns), tuple(map(tuple, values.tolist())))

    def _read_axis(self, table: Group, template: Group, number: int, variable: str) -> list[float]:
        name = f"index_{number}"
        scale = self.capacitance_scale if variable == _LOAD else self.time_scale
        points = [point * scale for point in table.get_numbers(name) or template.get_numbers(name)]
        if not points or any(low >= high for low, high in pairwise(points)):
            raise table.make_error(f"needs an {name} of increasing numbers")
        return points


def _read_unit(library: Group, name: str) -> float:
    scales, example = _UNITS[name]
    if name not in library.attributes:
        raise library.make_error(f"has no {name}; add one, such as {example}")
    match = re.fullmatch(
        r"(\d+\.?\d*|\.\d+)([a-z]+)", "".join(split_values(library.attributes[name])).lower()
    )
    if not match or match[2] not in scales or not float(match[1]):
        raise library.make_error(f"has the {name} {quote(library.attributes[name])}; expected as {example}")
    return float(match[1]) * scales[match[2]]
