import shutil
import subprocess
from dataclasses import replace

import pytest
from cell_libraries import TEST_LIBRARY, create_random_network

from cgpkit.circuits.io import blif
from cgpkit.circuits.io.conversion import convert_circuit
from cgpkit.circuits.io.formats import RENDERERS, read_circuit
from cgpkit.circuits.io.libraries import read_libraries
from cgpkit.circuits.mapping.initial.covering import map_to_cells, map_to_luts
from cgpkit.circuits.networks.cells import Cell, create_lut
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.verification.timing import choose_constraints
from cgpkit.utils.errors import InputError

pytestmark = pytest.mark.xdist_group("mapping")

BLIF = """.model top
.inputs a b
.outputs y z w
.subckt NAND2_X1 B=n Y=y A=a
.gate BUF_X1 A=b Y=n
.gate _const1_ z=one
.gate NOR2_X1 A=a B=one Y=z
.names y w
0 1
.end
"""


def require_tool(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not installed")


def run_tool(directory, *command):
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def library():
    return read_libraries(TEST_LIBRARY)


@pytest.fixture(scope="module", params=["cells", "luts"])
def netlist(request):
    network = create_random_network(3, 8, 60)
    if request.param == "luts":
        return map_to_luts(network, 6).netlist
    library = read_libraries(TEST_LIBRARY)
    return map_to_cells(network, library, choose_constraints(library)).netlist


def test_instances_become_nodes(library):
    netlist = blif.parse(BLIF, "", library=library)
    assert {gate.name for gate, _ in netlist.nodes} == {"BUF_X1", "NAND2_X1", "true", "NOR2_X1", "not"}
    assert netlist.columns() == [0b0111, 0, 0b1000]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BUF_X1", "BUF_X2", "line 5: unknown cell 'BUF_X2'; did you mean"),
        ("BUF_X1", "sky130_buf", "line 5: unknown cell 'sky130_buf'; it is not in cells.lib"),
        ("BUF_X1", "FA_X1", "line 5: cell 'FA_X1' needs each of its pins once"),
        (" A=b", "", "line 5: cell 'BUF_X1' needs each of its pins once: A, Y"),
        ("A=b", "A=y", "depends on itself"),
        ("A=b", "A=c", "nothing drives 'c'"),
        ("Y=z", "Y=y", "also driven"),
    ],
)
def test_bad_instance_is_rejected(library, old, new, message):
    with pytest.raises(InputError, match=message):
        blif.parse(BLIF.replace(old, new), "", library=library)


def test_instances_need_a_library():
    with pytest.raises(InputError, match=r"line 5: '.gate' needs a cell library"):
        blif.parse(BLIF, "")
    with pytest.raises(InputError, match=r"line 4: .* give its library"):
        blif.parse(BLIF.replace(".gate", ".subckt"), "")


def test_blif_round_trip_keeps_nodes(netlist, library, tmp_path):
    conversion = convert_circuit(netlist, tmp_path / "mapped.blif")
    assert conversion.verified and (conversion.gates, conversion.depth) == (netlist.gates, netlist.depth)
    written = read_circuit(tmp_path / "mapped.blif", library=library, lut_size=6)
    assert sorted(gate.name for gate, _ in written.nodes) == sorted(gate.name for gate, _ in netlist.nodes)


def test_table_wider_than_lut_size_becomes_gates():
    text = ".model m\n.inputs a b c d\n.outputs y\n.names a b c d y\n1111 1\n.end\n"
    assert [blif.parse(text, "", lut_size=size).gates for size in (0, 3, 4)] == [3, 3, 1]


def test_lut_record_keeps_its_count_and_levels(shared):
    netlist = read_circuit(shared / "data" / "circuits" / "blif" / "ctrl_size_2023.blif", lut_size=6)
    assert (netlist.gates, netlist.depth) == (25, 2)


@pytest.mark.parametrize("suffix", sorted(RENDERERS.keys() - {".png", ".pdf", ".svg"}))
def test_every_format_takes_mapped_netlists(netlist, suffix, tmp_path):
    path = tmp_path / f"mapped{suffix}"
    assert convert_circuit(netlist, path).verified == (suffix not in (".v", ".sv", ".c", ".dot"))
    assert path.stat().st_size


@require_tool("yosys")
@pytest.mark.parametrize(("suffix", "command"), [(".v", "read_verilog"), (".blif", "read_blif")])
def test_yosys_reads_mapped_files(netlist, suffix, command, tmp_path):
    if suffix == ".blif" and any(isinstance(gate, Cell) for gate, _ in netlist.nodes):
        # ABC and Yosys have no common syntax for a wire or a constant among cells.
        outputs = [signal for signal, (gate, _) in enumerate(netlist.nodes, netlist.inputs) if gate.arity]
        output_names = tuple(f"y{signal}" for signal in outputs)
        netlist = replace(netlist, outputs=outputs, output_names=output_names)
        library = read_libraries(TEST_LIBRARY)
        ties = [library.get_cell("TIELO"), library.get_cell("TIEHI")]
        nodes = [(gate if fanins else ties[gate.table], fanins) for gate, fanins in netlist.nodes]
        netlist = replace(netlist, nodes=nodes)
    netlist.save(tmp_path / f"mapped{suffix}")
    script = f"{command} mapped{suffix}; synth -flatten -noabc -top circuit; write_blif gates.blif"
    run_tool(tmp_path, "yosys", "-q", "-p", f"read_liberty {TEST_LIBRARY}; {script}")
    assert read_circuit(tmp_path / "gates.blif").columns() == netlist.columns()


@require_tool("berkeley-abc")
@pytest.mark.parametrize("suffix", [".v", ".blif"])
def test_abc_reads_mapped_files(netlist, suffix, tmp_path):
    netlist.save(tmp_path / f"mapped{suffix}")
    option = "-m" if suffix == ".v" and "_X1" in (tmp_path / "mapped.v").read_text() else ""
    script = f"read_lib {TEST_LIBRARY}; read {option} mapped{suffix}; strash; write_aiger gates.aig"
    report = run_tool(tmp_path, "berkeley-abc", "-q", script)
    assert (tmp_path / "gates.aig").exists(), report
    assert read_circuit(tmp_path / "gates.aig").columns() == netlist.columns()


@require_tool("iverilog")
def test_lut_expression_masks_unknowns(tmp_path):
    tables = range(256)
    nodes = [(create_lut(table, 3), (0, 1, 2)) for table in tables]
    outputs = tuple(f"y[{table}]" for table in tables)
    Netlist(("a", "b", "c"), outputs, nodes, tuple(range(3, 259))).save(tmp_path / "luts.v")
    patterns = [a + b + c for a in "01x" for b in "01x" for c in "01x"]
    steps = " ".join(f'v = 3\'b{pattern}; #1 $display("%b", y);' for pattern in patterns)
    (tmp_path / "bench.v").write_text(
        f"module bench; reg [2:0] v; wire [255:0] y; circuit c(v[0], v[1], v[2], y);"
        f"initial begin {steps} end endmodule"
    )
    run_tool(tmp_path, "iverilog", "-o", "bench", "bench.v", "luts.v")
    for pattern, line in zip(patterns, run_tool(tmp_path, "vvp", "bench").split(), strict=True):
        rows = [
            row
            for row in range(8)
            if all(p in ("x", bit) for p, bit in zip(pattern, f"{row:03b}", strict=True))
        ]
        values = [{table >> row & 1 for row in rows} for table in reversed(tables)]
        assert line == "".join(str(min(value)) if len(value) == 1 else "x" for value in values)
