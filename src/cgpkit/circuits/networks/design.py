"""`Design`: everything in a Verilog design that is not plain logic, carried beside a netlist's gates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cgpkit.circuits.networks.instances import BoundaryInstance


class WireBit(NamedTuple):
    """One bit of a declared wire.

    Attributes:
        wire: The wire's name, unescaped.
        position: The bit's position, counted from the least significant bit.
        expression: The Verilog that selects the bit.
    """

    wire: str
    position: int
    expression: str


@dataclass(frozen=True)
class DesignModule:
    """A module that is written: the top module, or one whose hierarchy is kept.

    Attributes:
        name: Its name, unescaped.
        shell: Its Verilog, without the gates, the registers' always blocks and `endmodule`.
        wire_prefix: A prefix for the gates' numbered wires that collides with no name in `shell`.
        inputs: The wire of each netlist input that belongs to this module, by the input's index.
        assigned_outputs: The wire that each netlist output drives, by the output's index.
        wired_outputs: Likewise for the outputs that `shell` connects directly to an input. No gate may
            come between the two, since it would not pass a high-impedance value.
        instance_prefix: A prefix for the numbered instances of cells, like `wire_prefix`.
    """

    name: str
    shell: str
    wire_prefix: str
    inputs: Mapping[int, WireBit] = field(hash=False)
    assigned_outputs: Mapping[int, WireBit] = field(hash=False)
    wired_outputs: Mapping[int, WireBit] = field(hash=False)
    instance_prefix: str = "g"


@dataclass(frozen=True)
class Design:
    """The parts of a Verilog design that a search leaves unchanged.

    The netlist's inputs are the top module's input bits, then the other startpoints, then the registers.
    Its outputs are the top module's output bits, then the other endpoints, then the registers' pins.

    Attributes:
        modules: The top module, then the kept modules. A mapped BLIF file has none, only `instances`.
        ports: The numbers of input bits and output bits of the top module.
        clock_outputs: The indices of the endpoints that carry a clock, without the registers' own pins.
        asynchronous_outputs: Likewise for the endpoints that must not glitch, clocks included.
        contents: What only Verilog can hold, such as ("1 memory", "2 black boxes").
        is_flattened: Whether any instance was merged into its parent module.
        included_paths: The files that the sources include, which no output may replace.
        instances: The library instances that are not nodes.
        probe_outputs: The indices of the endpoints that drive no pin, such as kept wires.
    """

    modules: tuple[DesignModule, ...]
    ports: tuple[int, int]
    clock_outputs: tuple[int, ...] = ()
    asynchronous_outputs: tuple[int, ...] = ()
    contents: tuple[str, ...] = ()
    is_flattened: bool = False
    included_paths: tuple[str, ...] = field(default=(), compare=False)
    instances: tuple[BoundaryInstance, ...] = ()
    probe_outputs: tuple[int, ...] = ()

    @property
    def hierarchy(self) -> str:
        """Whether the hierarchy is kept, as text."""
        kept = ", ".join(module.name for module in self.modules[1:])
        if self.is_flattened:
            return f"flattened, except {kept}" if kept else "flattened"
        return f"kept ({kept})" if kept else "a single module"
