"""The second Yosys run: from the word-level netlist to one-bit gates and registers.

This is `synth -noabc` without the passes that change more than the logic: `fsm` re-encodes registers,
`opt_merge` merges them, `opt_mem` and `memory_map` dissolve memories, and `share` lengthens paths.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from cgpkit.circuits.io.yosys import cells
from cgpkit.circuits.io.yosys.elaboration import Elaboration
from cgpkit.circuits.io.yosys.library import get_description, get_pin_nets
from cgpkit.circuits.io.yosys.process import (
    Json,
    Net,
    Workspace,
    iter_rtlil_cells,
    split_rtlil_modules,
    to_rtlil_name,
)
from cgpkit.circuits.networks.instances import is_logic_cell, list_asynchronous_pins
from cgpkit.utils.errors import InputError

_HIDDEN_PREFIX = "cgpkit_hidden"
_MIN_ROM_WORDS = 256  # a registered case statement of this size remains a ROM, for a block RAM

_CLOCKED_TYPES = ("$dff", "$dffe", "$sdff", "$sdffe", "$sdffce")
_LOGIC = "t:$*ff* t:$*latch* t:$mem* t:$print t:$check %u %u %u %u %n"
_SIMPLIFY = (
    "opt_expr -mux_undef -mux_bool -noclkinv",
    f"opt_merge {_LOGIC}",
    "opt_muxtree",
    "opt_reduce -fine",
    f"opt_merge {_LOGIC}",
    "opt_clean",
)
_CASE_TABLES = "t:$mem_v2 c:*$proc_rom* %i a:rom_style a:ram_style a:romstyle a:ramstyle %u %u %u %d"
_OPTIMIZE = (
    *_SIMPLIFY * 2,
    # The registers that are still read keep their names, even if they turn out to be constant.
    f"setattr -set keep 1 a:{cells.REGISTER_MARK} w:$* %d",
    "opt_dff -keepdc",
    *_SIMPLIFY,
    f"wreduce {_LOGIC}",
    "peepopt",
    "opt_clean",
    "alumacc",
    *_SIMPLIFY,
    "memory_collect",
    f"memory_map {_CASE_TABLES} r:SIZE<{_MIN_ROM_WORDS} %i",
    # A block RAM is inferred from its registers and bypass multiplexers, so they must not become gates.
    # An address register is hidden, since absorbing it would only duplicate it under another name.
    *(f"chtype -map {name} {_HIDDEN_PREFIX}{name} t:$mem_v2 %ci2:+[RD_ADDR,Q]" for name in _CLOCKED_TYPES),
    "memory_dff",
    *(f"chtype -map {_HIDDEN_PREFIX}{name} {name}" for name in _CLOCKED_TYPES),
    "opt_clean",
    f"memory_map {_CASE_TABLES} r:RD_CLK_ENABLE=1'0 %i",
    "opt_expr -mux_undef -mux_bool -fine -noclkinv",
    *_SIMPLIFY,
)

type _Drivers = dict[Net, list[str]]


def lower_design(workspace: Workspace, elaboration: Elaboration) -> tuple[dict[str, Json], dict[str, str]]:
    """Return the JSON of the lowered modules by name, and their RTLIL by RTLIL name."""
    rtlil, hidden_types = elaboration.rtlil, set[str]()
    texts = split_rtlil_modules(rtlil)
    for name in elaboration.names:
        text = texts[to_rtlil_name(name)]
        rtlil = rtlil.replace(text, _protect_module(elaboration, name, text, hidden_types))
    workspace.run(
        [
            f"read_rtlil {workspace.write('protected.il', rtlil)}",
            "delete t:$scopeinfo",
            *_OPTIMIZE,
            *(f"chtype -map {_HIDDEN_PREFIX}{name} {name}" for name in sorted(hidden_types)),
            "techmap t:$pow %n",
            f"write_json {workspace.prefix}/lowered.json",
            f"{workspace.write_rtlil} {workspace.prefix}/lowered.il",
        ]
    )
    modules = workspace.read_modules("lowered.json")
    for name in elaboration.names:
        _restore_high_impedance(modules[name], elaboration.modules[name])
        for key, cell in modules[name]["cells"].items():
            if get_description(elaboration.library, cell):  # remove the keep that protected it
                cell["attributes"] = elaboration.modules[name]["cells"][key]["attributes"]
    return modules, split_rtlil_modules(workspace.read("lowered.il"))


def _restore_high_impedance(module: Json, source: Json) -> None:
    """Copy each constant z back from `source`, since some releases write it to RTLIL as x."""
    pairs = [
        (wire["bits"], source["netnames"][name]["bits"])
        for name, wire in module["netnames"].items()
        if not wire["hide_name"] and name in source["netnames"]
    ]
    for name, cell in module["cells"].items():
        if cell["type"][0] != "$" or cell["type"].startswith("$paramod"):
            original = source["cells"].get(name, cell)["connections"]
            pairs += [(nets, original[port]) for port, nets in cell["connections"].items()]
    for nets, original_nets in pairs:
        for position, pair in enumerate(zip(nets, original_nets, strict=False)):
            if pair == ("x", "z"):
                nets[position] = "z"


def list_kept_wires(module: Json) -> list[str]:
    """Return the wires that have an attribute, such as `keep` or `mark_debug`."""
    wires = module["netnames"].items()
    return [name for name, wire in wires if not wire["hide_name"] and cells.get_user_attributes(wire)]


def _protect_module(elaboration: Elaboration, name: str, text: str, hidden_types: set[str]) -> str:
    """Edit a module's RTLIL so that no pass changes its instances, tri-states, clock gates or kept wires."""
    module = elaboration.modules[name]
    _require_defined_comparisons(module)
    drivers: _Drivers = defaultdict(list)
    for cell_name, cell in module["cells"].items():
        for _, direction, nets in cells.iter_pins(cell):
            for net in nets if direction == "output" else ():
                drivers[net].append(cell_name)
    instances = {key for key, cell in module["cells"].items() if cell["type"] in elaboration.modules}
    tristates = _find_tristates(module, drivers)
    descriptions = {key: get_description(elaboration.library, module["cells"][key]) for key in instances}
    logic_cells = {key for key, cell in descriptions.items() if cell and is_logic_cell(cell)}
    _require_single_drivers(module, drivers, (instances - logic_cells) | tristates)

    def is_logic(key: str) -> bool:
        cell_type = module["cells"][key]["type"]
        is_stateful = cells.is_storage(cell_type) or cell_type.startswith("$mem")
        return not (is_stateful or key in instances or key in tristates)

    sensitive_nets = [
        net
        for key, cell in module["cells"].items()
        for port, _, nets in cells.iter_pins(cell)
        if key not in instances and cells.is_asynchronous_pin(cell, port)
        for net in nets
    ]
    for key, description in descriptions.items():
        if description and key not in logic_cells:
            pins = get_pin_nets(key, module["cells"][key], description)
            sensitive_nets += [pins[pin] for pin in list_asynchronous_pins(description) if pin in pins]
    clock_gates = _find_fanin_cells(module, drivers, sensitive_nets, is_logic)
    hidden_types |= {module["cells"][key]["type"] for key in clock_gates}
    prefixes = dict.fromkeys(map(to_rtlil_name, instances), "")
    prefixes |= dict.fromkeys(map(to_rtlil_name, tristates), f"\\{cells.TRISTATE_PREFIX}")
    prefixes |= dict.fromkeys(map(to_rtlil_name, clock_gates), f"\\{_HIDDEN_PREFIX}")
    pieces, start = [], 0
    for match in iter_rtlil_cells(text):
        if match[2] in prefixes:
            pieces += [text[start : match.start()], f"attribute \\keep 1\ncell {prefixes[match[2]]}"]
            start = match.start(1)
    pieces.append(text[start:].removesuffix("end"))
    for index, wire in enumerate(map(to_rtlil_name, list_kept_wires(module))):
        pieces.append(f"attribute \\keep 1\ncell \\{cells.PROBE} $probe{index}\nconnect \\A {wire}\nend\n")
    return "".join([*pieces, "end"])


def _require_defined_comparisons(module: Json) -> None:
    """Refuse a live === or !== with a constant x or z, which gates cannot distinguish from 0 or 1."""
    read_nets = {net for port in module["ports"].values() for net in port["bits"]}
    read_nets.update(net for name in list_kept_wires(module) for net in module["netnames"][name]["bits"])
    read_nets.update(net for cell in module["cells"].values() for net in _list_input_nets(cell))
    for cell in module["cells"].values():
        if cell["type"] not in ("$eqx", "$nex") or read_nets.isdisjoint(cell["connections"]["Y"]):
            continue
        if {"x", "z"} & set(_list_input_nets(cell)):
            match = re.search(r":([1-9]\d*)\.[\d.-]+$", cell["attributes"].get("src", ""))
            raise InputError(
                f"the comparison {f'on line {match[1]} ' if match else ''}has a constant x or z, which "
                "gates cannot detect; remove it, or enclose it in `ifndef SYNTHESIS"
            )


def _find_tristates(module: Json, drivers: _Drivers) -> set[str]:
    """Return the multiplexers that can pass z: from a constant, or from another one that alone drives it."""
    inouts = {
        net for port in module["ports"].values() if port["direction"] == "inout" for net in port["bits"]
    }
    fanouts: _Drivers = defaultdict(list)
    for name, cell in module["cells"].items():
        if cell["type"] in ("$mux", "$pmux"):
            for net in {*cell["connections"]["A"], *cell["connections"]["B"]}:
                fanouts[net].append(name)
    tristates, stack = set(), list(fanouts["z"])
    while stack:
        if (name := stack.pop()) not in tristates:
            tristates.add(name)
            for net in module["cells"][name]["connections"]["Y"]:
                stack += fanouts[net] if len(drivers[net]) == 1 and net not in inouts else ()
    return tristates


def _find_fanin_cells(
    module: Json, drivers: _Drivers, nets: Iterable[Net], is_traversed: Callable[[str], bool]
) -> set[str]:
    """Return the transitive fanin of `nets`, up to the cells for which `is_traversed` is false."""
    found, stack = set(), list(nets)
    while stack:
        net = stack.pop()
        for name in drivers[net] if isinstance(net, int) else ():
            if name not in found and is_traversed(name):
                found.add(name)
                stack += _list_input_nets(module["cells"][name])
    return found


def _list_input_nets(cell: Json) -> list[Net]:
    return [net for _, direction, nets in cells.iter_pins(cell) if direction != "output" for net in nets]


def _require_single_drivers(module: Json, drivers: _Drivers, bus_drivers: set[str]) -> None:
    """Refuse a net with several drivers, unless all are in `bus_drivers`, which can release it."""
    ports = module["ports"].values()
    inputs = [net for port in ports if port["direction"] == "input" for net in port["bits"]]
    read_nets = {net for port in ports for net in port["bits"]}
    for name, cell in module["cells"].items():
        if name in bus_drivers or all(direction != "output" for _, direction, _ in cells.iter_pins(cell)):
            read_nets.update(_list_input_nets(cell))
    # A loop variable that several always blocks share has several drivers, but nothing reads it.
    for name in _find_fanin_cells(module, drivers, read_nets, lambda name: True):
        read_nets.update(_list_input_nets(module["cells"][name]))
    sources = {net: list(names) for net, names in drivers.items()}
    for net in inputs:
        sources.setdefault(net, []).append("")
    for net, names in sources.items():
        if isinstance(net, str):
            if "" in names or any(not cells.is_storage(module["cells"][name]["type"]) for name in names):
                raise InputError(f"a wire is driven both by the constant {net} and by another signal")
        elif len(names) > 1 and net in read_nets and not bus_drivers.issuperset(names):
            raise InputError(f"{cells.describe_net(module, net)} has {len(names)} drivers")
