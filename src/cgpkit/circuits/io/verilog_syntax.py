"""Verilog's identifiers, constants, attributes and instances."""

import re
from collections.abc import Mapping

from cgpkit.circuits.networks.instances import Instance, group_buses

# With the keywords of SystemVerilog, since tools often parse a .v file as that.
_KEYWORD_TEXT = """
    accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before
    begin bind bins binsof bit bool break buf bufif0 bufif1 byte case casex casez cell chandle checker class
    clocking cmos config const constraint context continue cover covergroup coverpoint cross deassign
    default defparam design disable dist do edge else end endcase endchecker endclass endclocking endconfig
    endfunction endgenerate endgroup endinterface endmodule endpackage endprimitive endprogram endproperty
    endsequence endspecify endtable endtask enum event eventually expect export extends extern final
    first_match for force foreach forever fork forkjoin function generate genvar global highz0 highz1 if iff
    ifnone ignore_bins illegal_bins implements implies import incdir include initial inout input inside
    instance int integer interconnect interface intersect join join_any join_none large let liblist library
    local localparam logic longint macromodule matches medium modport module nand negedge nettype new
    nexttime nmos nor noshowcancelled not notif0 notif1 null or output package packed parameter pmos posedge
    primitive priority program property protected pull0 pull1 pulldown pullup pulsestyle_ondetect
    pulsestyle_onevent pure rand randc randcase randsequence rcmos real realtime ref reg reject_on release
    repeat restrict return rnmos rpmos rtran rtranif0 rtranif1 s_always s_eventually s_nexttime s_until
    s_until_with scalared sequence shortint shortreal showcancelled signed small soft solve specify
    specparam static string strong strong0 strong1 struct super supply0 supply1 sync_accept_on
    sync_reject_on table tagged task this throughout time timeprecision timeunit tran tranif0 tranif1 tri
    tri0 tri1 triand trior trireg type typedef union unique unique0 unsigned until until_with untyped use
    uwire var vectored virtual void wait wait_order wand weak weak0 weak1 while wildcard wire with within
    wone wor wreal xnor xor
"""
_KEYWORDS = frozenset(_KEYWORD_TEXT.split())


def escape_identifier(name: str) -> str:
    is_simple = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name) and name not in _KEYWORDS
    return name if is_simple else f"\\{name} "


def render_string(text: str) -> str:
    """Return `text` as a string literal, which is valid in both Verilog and RTLIL."""
    data = text.encode(errors="surrogateescape")
    escaped = re.sub(rb'[^ -~]|["\\`]', lambda match: b"\\%03o" % match[0][0], data)
    return f'"{escaped.decode()}"'


def is_bits(value: str) -> bool:
    return bool(re.fullmatch("[01xz]+", value))


def render_constant(value: str) -> str:
    """Render a constant of Yosys's JSON, where a string that resembles bits has an extra space."""
    if not is_bits(value):
        return render_string(value[:-1] if re.fullmatch("[01xz]* +", value) else value)
    if value.strip("01"):
        return f"{len(value)}'b{value}"
    is_integer = len(value) == 32 and value[0] == "0"
    return str(int(value, 2)) if is_integer else f"{len(value)}'h{int(value, 2):x}"


def render_attributes(attributes: Mapping[str, str]) -> str:
    items = [
        f"{escape_identifier(name.removeprefix('\\'))} = {render_constant(value)}"
        for name, value in attributes.items()
    ]
    return f"(* {', '.join(items)} *) " if items else ""


def render_instance(instance: Instance, pins: Mapping[str, str]) -> str:
    """Return the statement that connects each pin in `pins` to its expression."""
    lines, connections = [], []
    for port, members in group_buses(instance.description).items():
        if not any(pin in pins for pin in members):
            continue
        bits = [pins.get(pin) or escape_identifier(f"{instance.name}/{pin}.unconnected") for pin in members]
        lines += [f"  wire {bit};" for pin, bit in zip(members, bits, strict=True) if pin not in pins]
        expression = f"{{{', '.join(bits)}}}" if bits[1:] else bits[0]
        connections.append(f".{escape_identifier(port)}({expression})")
    header = f"{escape_identifier(instance.description.name)} {escape_identifier(instance.name)}"
    prefix = render_attributes(dict(instance.attributes))
    return "\n".join([*lines, f"  {prefix}{header} ({', '.join(connections)});"])
