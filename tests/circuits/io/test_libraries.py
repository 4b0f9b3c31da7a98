import gzip
import itertools
import pickle
import random

import pytest
from cell_libraries import GENLIB, TEST_LIBRARY, list_library_files

from cgpkit.circuits.io import libraries
from cgpkit.circuits.io.formula_syntax import LIBERTY_PRECEDENCE, parse_formula
from cgpkit.circuits.io.libraries import read_libraries
from cgpkit.circuits.networks.builder import convert_to_network, strash_netlist
from cgpkit.circuits.networks.cells import create_lut
from cgpkit.circuits.networks.formula import format_formula, tabulate_formula
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.utils.errors import InputError

TEXT = TEST_LIBRARY.read_text()


@pytest.fixture
def read_text(tmp_path, monkeypatch):
    monkeypatch.setenv("CGPKIT_CACHE_DIR", str(tmp_path / "cache"))

    def read(text, name="cells.lib"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_libraries([tmp_path / name])

    return read


def wrap_gate(gate, input_count=None):
    input_count = input_count or gate.arity
    nodes = [(gate, tuple(range(gate.arity)))]
    return Netlist(tuple(f"x{index}" for index in range(input_count)), ("y",), nodes, (input_count,))


def test_cell_has_function_and_converted_units():
    library = read_libraries(TEST_LIBRARY)
    cell = library.get_cell("AOI21_X1")
    assert (cell.input_pins, cell.output_pin, cell.area, cell.table) == (("A1", "A2", "B"), "Y", 5, 0b111)
    assert (cell.rise_capacitances[0], cell.fall_capacitances[0]) == pytest.approx((3.1, 2.9))
    assert cell.max_capacitance == 80
    table = cell.arcs[0].rise_delay
    assert (table.row_axis, table.column_axis) == ((10, 100, 600), (1, 15, 80))
    assert table.interpolate(55, 8) == pytest.approx(sum(table.values[0][:2] + table.values[1][:2]) / 4)
    assert table.interpolate(10, 145) == pytest.approx(2 * table.values[0][2] - table.values[0][1])
    arcs = library.get_cell("XOR2_X1").arcs_by_input[0]
    assert [(arc.unateness, arc.condition) for arc in arcs] == [("positive", "!B"), ("negative", "B")]


def test_other_cells_are_described():
    cells = read_libraries(TEST_LIBRARY).other_cells
    assert {name: cell.kind for name, cell in cells.items()} == {
        "FA_X1": "multi_output",
        "DFFR_X1": "sequential",
    }
    flip_flop = cells["DFFR_X1"]
    assert [pin.name for pin in flip_flop.pins if pin.is_clock] == ["CK"]
    assert [pin.name for pin in flip_flop.pins if pin.is_asynchronous] == ["RN"]
    assert [(arc.input_pin, arc.kind) for arc in flip_flop.arcs] == [("CK", "rising_edge"), ("RN", "clear")]
    # The file has the clock's slew first.
    assert flip_flop.constraints[0].rise.interpolate(500, 10) == pytest.approx(190)


def test_bus_is_expanded_to_bits(read_text):
    macro = """type (pair) { bit_from : 1; bit_to : 0; }
    cell (RAM) { area : 900; pin (CK) { direction : input; }
      bus (Q) { bus_type : pair; direction : output; pin (Q[0]) { max_capacitance : 0.5; }
        timing () { related_pin : CK; timing_type : rising_edge; cell_rise (scalar) { values ("2"); } } } }
    """
    ram = read_text(TEXT.replace("cell (INV_X1)", macro + "cell (INV_X1)")).other_cells["RAM"]
    assert [(pin.name, pin.max_capacitance) for pin in ram.output_pins] == [("Q[1]", None), ("Q[0]", 500)]
    assert [arc.rise_delay.interpolate(7, 9) for arc in ram.arcs] == [2000, 2000]
    assert ram.kind == "macro" and ram.pins[0].is_clock


def test_dont_use_changes_usable_cells_and_digest(caplog):
    library, restricted = read_libraries(TEST_LIBRARY), read_libraries(TEST_LIBRARY, ["*_X4", "typo"])
    assert {cell.name for cell in set(library.cells.values()) - set(library.usable_cells)} == {"NOR3_X1"}
    removed = set(library.usable_cells) - set(restricted.usable_cells)
    assert {cell.name for cell in removed} == {"INV_X4", "BUF_X4", "NAND2_X4"}
    assert library.digest != restricted.digest
    assert "'typo' matches no cell" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n"),
        b"\xef\xbb\xbf/* \xa9 */\n" + TEXT.encode(),
        gzip.compress(TEXT.encode()),
        TEXT.replace('", "', '", \\\n "'),
        TEXT.replace("area : 3;", "area : 3 /* no semicolon */"),
        TEXT.replace("(INV_X1)", '( "INV_X1" )'),
        TEXT.replace('"!A"; max', '"A\'"; max').replace(" timing_sense : negative_unate;\n", "\n"),
    ],
    ids=["crlf", "encoding", "gzip", "continuation", "semicolon", "quotes", "inferred unateness"],
)
def test_spelling_does_not_change_digest(read_text, content):
    assert read_text(content).digest == read_text(TEXT).digest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT[: len(TEXT) // 2], r"cells.lib, line \d+: the file ends inside cell .*truncated"),
        (TEXT.rstrip()[:-1], "ends inside library"),
        (TEXT + "}", "closes no group"),
        (gzip.compress(TEXT.encode())[:-40], "gzip data is damaged"),
        (TEXT.replace('time_unit : "1ns";', ""), "line 2: library .* has no time_unit"),
        (TEXT.replace("(1, pf)", "(1, kg)"), "has the capacitive_load_unit"),
        (TEXT.replace("(INV_X4)", "(INV_X1)"), r"'INV_X1' is already defined in .*cells.lib, line \d+"),
        (TEXT.replace('"!A"', '"!Z"'), "function of 'Z'"),
        (TEXT.replace('"!A"', '"!(A"'), "not a Boolean expression"),
        (TEXT.replace("area : 3;", "area : big;"), "'big' in area"),
        (TEXT.replace('"0.01, 0.1, 0.6"', '"0.01, 0.6"'), "has 9 values, but its indices need 6"),
        (TEXT.replace('"0.01, 0.1, 0.6"', '"0.1, 0.1, 0.6"'), "increasing"),
        (TEXT.replace("cell_rise (delay_x1)", "cell_rise (other)"), "does not define"),
        (TEXT.replace('related_pin : "A"', 'related_pin : "Z"'), "related_pin 'Z'"),
        ("", "no Liberty"),
        ("module top;", "line 1: expected a Liberty"),
        (GENLIB[:-12], "line 7: in 'aoi', expected PIN"),
        (GENLIB.rpartition("PIN")[0], "no PIN for 'b'"),
        (GENLIB.replace("nor2 2", "nor2 x"), "line 6: expected a number"),
    ],
    ids=lambda value: "" if len(value) > 60 else None,
)
def test_malformed_library_is_rejected(read_text, content, message):
    with pytest.raises(InputError, match=message):
        read_text(content)


def test_cache_is_used_and_damage_is_ignored(read_text, tmp_path, monkeypatch):
    expected = read_text(TEXT).descriptions
    with monkeypatch.context() as patch:
        patch.setattr(libraries, "_parse_cells", None)
        assert read_text(TEXT).descriptions == expected
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"INV_X1", b"INV_X9"))
    assert read_text(TEXT).descriptions == expected


def test_genlib_delays_become_tables(read_text):
    library = read_text(GENLIB, "cells.genlib")
    cell = library.get_cell("aoi")
    assert (cell.input_pins, cell.table, cell.max_capacitance) == (("c", "a", "b"), 0b00010101, 50)
    arc = library.get_cell("inv").arcs[0]
    assert (arc.rise_delay.interpolate(5, 10), arc.fall_delay.interpolate(0, 10)) == pytest.approx((3.9, 2.8))
    # This cell has the name of a two-input gate.
    assert strash_netlist(wrap_gate(library.get_cell("nand"))).columns() == [0x7F]


@pytest.mark.parametrize(
    ("text", "table"), [("a b+c'", 0x8F), ("a^b*c", 0x60), ("!a&(b|1)", 0x55), ("a+a*b", 0xAA), ("0", 0)]
)
def test_liberty_operators(text, table):
    assert tabulate_formula(parse_formula(1, text, ["a", "b", "c"], LIBERTY_PRECEDENCE), 3) == table


def test_sum_of_products_is_factored():
    text = "+".join(map("*".join, itertools.product("abc", "def", "ghi")))
    assert format_formula(parse_formula(1, text, list("abcdefghi"), LIBERTY_PRECEDENCE)).count("{") == 9


@pytest.mark.parametrize("name", ["test", "sg13g2", "asap7"])
def test_cells_and_luts_are_netlist_nodes(name, request):
    generator = random.Random(0)
    luts = [create_lut(generator.getrandbits(1 << arity), arity) for arity in [*range(7)] * 5]
    for gate in [*read_libraries(list_library_files(name, request)).cells.values(), *luts]:
        netlist = wrap_gate(gate)
        assert netlist.columns() == strash_netlist(netlist).columns() == [gate.table]
        assert netlist.gates == netlist.depth == (gate not in luts or not gate.is_wire)
        assert pickle.loads(pickle.dumps(netlist)) == netlist
        assert convert_to_network(netlist).input_count == gate.arity
        wide = wrap_gate(gate, 13)  # simulated on arrays
        assert wide.columns() == strash_netlist(wide).columns()
