import math
import re
import shutil
import subprocess

import pytest
from cell_libraries import TEST_LIBRARY, create_random_network, list_library_files

from cgpkit.circuits.io.libraries import read_libraries
from cgpkit.circuits.mapping.initial.covering import map_to_cells
from cgpkit.circuits.networks.gates import GATES
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.verification.timing import (
    InputTiming,
    OutputTiming,
    TimingConstraints,
    analyze_timing,
    choose_constraints,
)
from cgpkit.utils.errors import InputError

pytestmark = pytest.mark.xdist_group("mapping")


@pytest.fixture(scope="module")
def library():
    return read_libraries(TEST_LIBRARY)


def test_inverter_chain_alternates_edges(library):
    inverter = library.get_cell("INV_X1")
    netlist = Netlist(("a",), ("y",), [(inverter, (0,)), (GATES["buf"], (1,)), (inverter, (2,))], (3,))
    report, (arc,) = analyze_timing(netlist, TimingConstraints(load=15)), inverter.arcs
    rise = arc.fall_delay.interpolate(0, 2.9) + arc.rise_delay.interpolate(
        arc.fall_slew.interpolate(0, 2.9), 15
    )
    fall = arc.rise_delay.interpolate(0, 3.1) + arc.fall_delay.interpolate(
        arc.rise_slew.interpolate(0, 3.1), 15
    )
    assert report.arrivals[3] == pytest.approx((rise, fall))
    assert (report.delay, report.area, report.violations) == (pytest.approx(max(rise, fall)), 6, ())
    assert analyze_timing(netlist, TimingConstraints(load=81)).violations == ((3, 81, 80),)


def test_register_to_register_path(library):
    flip_flop = library.other_cells["DFFR_X1"]
    arc, setup = flip_flop.arcs[0], flip_flop.constraints[0]
    outputs = {0: OutputTiming(2, 2, 7, setup), 1: OutputTiming(extra_delay=-math.inf)}
    constraints = TimingConstraints(inputs={0: InputTiming((arc,), arrival=100)}, outputs=outputs)
    report = analyze_timing(Netlist(("q",), ("d", "untimed"), [], (0, 0)), constraints)
    fall = arc.fall_delay.interpolate(0, 2) + setup.fall.interpolate(arc.fall_slew.interpolate(0, 2), 0)
    assert report.output_delays == pytest.approx([100 + fall + 7, -math.inf])


def test_default_constraints_and_bad_input(library):
    assert choose_constraints(library) == TimingConstraints(library.get_cell("BUF_X4"), 6.2)
    for options, message in [
        ({"driving_cell": "BUF_X2"}, "unknown cell 'BUF_X2'; did you mean"),
        ({"driving_cell": "DFFR_X1"}, "is a sequential cell"),
        ({"driving_cell": "TIELO"}, "has no timing arc"),
        ({"load": -1}, "at least 0 fF"),
    ]:
        with pytest.raises(InputError, match=message):
            choose_constraints(library, **options)
    with pytest.raises(InputError, match="'not', not a library cell"):
        analyze_timing(Netlist(("a",), ("y",), [(GATES["not"], (0,))], (1,)), TimingConstraints())


@pytest.mark.skipif(not shutil.which("sta"), reason="OpenSTA is not installed")
@pytest.mark.parametrize("name", ["test", "sg13g2", "asap7"])
@pytest.mark.parametrize("has_driver", [True, False])
def test_every_output_agrees_with_opensta(name, has_driver, request, tmp_path):
    paths = list_library_files(name, request)
    library = read_libraries(paths)
    constraints = choose_constraints(library) if has_driver else TimingConstraints(load=3)
    netlist = map_to_cells(create_random_network(1, 40, 600), library, constraints).netlist
    netlist.save(tmp_path / "design.v")
    commands = []
    for path in paths:
        (tmp_path / path.name).write_text(re.sub(r"default_wire_load(_selection)? :.*", "", path.read_text()))
        commands.append(f"read_liberty {path.name}")
    commands += [
        "read_verilog design.v; link_design circuit; set_cmd_units -time ps -capacitance fF",
        "create_clock -name virtual -period 0",
        "set_input_delay 0 -clock virtual [all_inputs]; set_output_delay 0 -clock virtual [all_outputs]",
        f"set_driving_cell -lib_cell {constraints.driving_cell.name} [all_inputs]" if has_driver else "",
        f"set_load {constraints.load} [all_outputs]",
        "report_checks -path_delay max -format end -digits 3 -group_count 100",
    ]
    (tmp_path / "script.tcl").write_text("\n".join(commands) + "\n")
    command = ["sta", "-no_init", "-no_splash", "-exit", "script.tcl"]
    text = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^y(\d+) \(output\) +\S+ +(\S+)", text, re.MULTILINE)
    expected = {int(index): float(delay) for index, delay in rows}
    delays = analyze_timing(netlist, constraints).output_delays
    actual = {index: delay for index, delay in enumerate(delays) if delay > -math.inf}
    assert len(expected) > 10
    assert actual == pytest.approx(expected, rel=0.005, abs=0.01)
