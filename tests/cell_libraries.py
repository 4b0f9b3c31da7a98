"""The cell libraries that tests use."""

import random
from pathlib import Path

from cgpkit.circuits.networks.network import Network

TEST_LIBRARY = Path(__file__).parent / "circuits" / "cells.lib"

GENLIB = """# areas and delays are invented
GATE zero 0 O=CONST0;
GATE one  0 O=CONST1;
GATE inv  1 O=!a;        PIN * INV 1 999 0.9 0.3 0.8 0.2
GATE nand 3 O=!(a*b*c);  PIN * INV 1 999 1.1 0.3 1.1 0.3
GATE nor2 2 O=!(a+b);    PIN * INV 1 999 1.4 0.5 1.4 0.5
GATE aoi  3 O=!(a*b+c);
    PIN c INV 2 50 1.0 0.4 1.0 0.4
    PIN a INV 1 60 1.6 0.4 1.6 0.4
    PIN b INV 1 60 1.6 0.4 1.6 0.4
"""


def list_library_files(name, request):
    """Return the files of "test", or of "sg13g2" or "asap7", which skip the test if they are absent."""
    if name == "test":
        return [TEST_LIBRARY]
    return sorted((request.getfixturevalue("shared") / "data" / "libraries").glob(f"{name}*.lib"))


def create_random_network(seed, input_count, gate_count):
    """Return a network with every gate type, constant and repeated fanins, and outputs of every kind."""
    generator = random.Random(seed)
    gates = []
    for node in range(input_count + 1, input_count + 1 + gate_count):
        gate_type = generator.randrange(generator.choice([8, 16]))
        recent_literal = generator.randrange(max(0, 2 * node - 16), 2 * node)
        gates.append((gate_type, generator.randrange(2 * node), recent_literal))
    literal_count = 2 * (1 + input_count + gate_count)
    outputs = [*range(literal_count - 9, literal_count), *generator.choices(range(literal_count), k=8)]
    return Network(input_count, tuple(gates), (*outputs, 0, 1, 2, 5, outputs[0]))
