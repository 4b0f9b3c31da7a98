"""Reading the checkpoints of 0.1.0 and 0.2.0 (format versions 1 and 2) as version 3.

Those files hold the raw fields of each search's structs. The field names here are those releases', and
must never follow a later renaming. The identities of `synth` held digests of derived data. Those keys
become unknown, and the search checks the restored circuits against the user's specification.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Fields = dict[str, NDArray[Any]]

_NO_DEPTH_LIMIT = 2**24
_TOLERANCE_KEYS = ("max_error", "max_mean_error", "max_error_rate", "number", "signed")
_GATE_NAMES = (
    *("and", "notand", "andnot", "nor", "nand", "ornot", "notor", "or"),
    *("xor", "notxor", "xornot", "notxornot", "xnor", "notxnor", "xnornot", "notxnornot"),
)
_FORMULA_FUNCTIONS = (
    *("add", "sub", "mul", "div", "neg", "square", "pow", "sqrt", "exp", "log"),
    *("sin", "cos", "tanh", "asin", "atan", "abs", "min", "max"),
)


class Migrated(NamedTuple):
    """A search in the terms of version 3.

    Attributes:
        unknown_keys: Identity keys whose values the old file does not reveal.
        restarts_round: The old file was saved within a round, which cannot be continued exactly.
    """

    job: str
    identity: dict[str, Any]
    state: dict[str, Any]
    unknown_keys: tuple[str, ...] = ()
    restarts_round: bool = False


def migrate_checkpoint(header: Mapping[str, Any], read_member: Callable[[str], bytes]) -> dict[str, Any]:
    """Return the version 3 header for an older `header`. `read_member` reads a member of its archive."""
    parts = {
        name: _decode_fields(header["layouts"][index], read_member(name))
        for name, index in header["parts"].items()
    }
    migrated = _MIGRATIONS[header["identity"]["job"]](header, parts)
    snapshots: dict[str, Any] = {"round": None} if migrated.restarts_round else {}
    return migrated._asdict() | {"seed": header["seed"], "build": None, "snapshots": snapshots}


def _decode_fields(layout: list[list[Any]], content: bytes) -> Fields:
    fields, offset = {}, 0
    for path, dtype, length in layout:
        fields[path] = np.frombuffer(content, dtype, length, offset)
        offset += fields[path].nbytes
    return fields


def _migrate_run(header: Mapping[str, Any], parts: Mapping[str, Fields]) -> Migrated:
    identity, notes = dict(header["identity"]), header["notes"]
    del identity["job"], identity["target"]
    identity["search_version"] = identity.pop("search version")
    runs = {
        seed: _migrate_classic_chain(fields, identity["selection"])
        | {"history": notes[seed], "seconds": notes.get("seconds", {}).get(seed, 0.0)}
        for seed, fields in parts.items()
    }
    unknown_keys = () if "start" in identity else ("start", "name")  # 0.1.0 stored neither
    return Migrated("run", identity, {"runs": runs}, unknown_keys)


def _migrate_classic_chain(fields: Fields, selection: str) -> dict[str, Any]:
    def get(path: str) -> Any:
        return fields[path].item()

    first_gene = get("graph.inputs") * (get("graph.first_output") // get("graph.end"))
    population: dict[str, Any] = {"offspring_due": get("population.due"), "parents": [0], "survivors": []}
    if get("population.alone"):
        individuals = [(fields["graph.genes"], get("population.parent_fitness"))]
    else:
        parents = [slot for slot in fields["population.parents"].tolist() if slot >= 0]
        ranking = fields["population.ranking"][: get("population.ranked")].tolist()
        survivors = [] if selection == "front" else ranking
        slots = list(dict.fromkeys(parents + survivors))
        fitness = fields["population.slots.fitness"].tolist()
        genes = fields["population.slots.genes"].reshape(len(fitness), -1)
        individuals = [(genes[slot], fitness[slot]) for slot in slots]
        population |= {
            "parents": list(map(slots.index, parents)),
            "survivors": list(map(slots.index, survivors)),
        }
    population["individuals"] = [{"genes": row[first_gene:], "fitness": value} for row, value in individuals]
    if selection == "annealing":
        population |= {"round_length": get("population.round_length"), "steps_left": get("population.left")}
    return {
        "evaluations": get("evaluations"),
        "unchanged_count": get("unchanged"),
        "random_counter": get("random.counter"),
        "best": {"genes": fields["record.genes"][first_gene:], "fitness": get("record.fitness")},
        "population": population,
    }


def _migrate_synth(header: Mapping[str, Any], parts: Mapping[str, Fields]) -> Migrated:
    """Convert the job "synth". The best circuit of an unfinished round is only in its chain's fields."""
    notes, chains = header["notes"], list(parts.values())
    input_count, _, outputs = best = notes["best"][-1]
    chain_evaluations = min((chain["evaluations"].item() for chain in chains), default=0)
    state = {
        "evaluations": notes["evaluations"] + len(chains) * chain_evaluations,
        "round_count": notes["rounds"],
        "restart_evaluations": notes["era_began"],
        "improvement_evaluations": notes["era_improved"],
        "best": _convert_circuit(*best[1:]),
        "best_since_restart": notes["era_best"] and _convert_circuit(*notes["era_best"][-1][1:]),
        "population": [_convert_circuit(*circuit[1:]) for circuit in notes["population"]],
        "round_solutions": [_convert_chain_best(chain) for chain in chains if chain["evaluations"].item()],
    }
    identity = _convert_identity(header["identity"], input_count, len(outputs))
    unknown_keys = ("circuit", *(_TOLERANCE_KEYS if header["identity"].get("tolerance") else ()))
    return Migrated("synth", identity, state, unknown_keys, bool(chains))


def _migrate_windowed_synth(header: Mapping[str, Any], parts: Mapping[str, Fields]) -> Migrated:
    """Convert the job "synth by windows". It did not store the evaluations of an unfinished pass."""
    notes, current, best = header["notes"], parts["network"], parts["best"]
    first_gate = len(np.flatnonzero(~current["gates"].reshape(-1, 3).any(axis=1)))  # inputs have zeros

    def convert_network(fields: Fields) -> dict[str, Any]:
        gates = fields["gates"].reshape(-1, 3)[first_gate:]
        return _convert_circuit(gates.tolist(), fields["outputs"].tolist())

    state = {
        "evaluations": notes["evaluations"],
        "pass_count": notes["passes"],
        "best": convert_network(best),
        "current": convert_network(current),
        "failed_attempts": current["fatigue"].tolist(),
        "patches": [_convert_patch(*patch[:5]) for patch in notes["patches"]],
        "initial_network_digest": header["identity"]["starting circuit"],
    }
    identity = _convert_identity(header["identity"], first_gate - 1, len(current["outputs"]))
    return Migrated("synth", identity, state, ("circuit",), bool(notes["patches"]))


def _convert_identity(identity: Mapping[str, Any], input_count: int, output_count: int) -> dict[str, Any]:
    return {
        "input_count": input_count,
        "output_count": output_count,
        "gates": identity["gate set"],
        "costs": identity["list of costs"],
        "max_depth": None if identity["max_depth"] == _NO_DEPTH_LIMIT else identity["max_depth"],
        "chains": identity.get("number of chains"),
    }


def _convert_gates(gates: Sequence[Sequence[int]]) -> list[list[Any]]:
    return [[_GATE_NAMES[form], left, right] for form, left, right in gates]


def _convert_circuit(gates: Sequence[Sequence[int]], outputs: Sequence[int]) -> dict[str, Any]:
    return {"gates": _convert_gates(gates), "outputs": outputs}


def _convert_chain_best(chain: Fields) -> dict[str, Any]:
    """A chain lists (node, form, left, right) in topological order, with arbitrary node numbers."""
    rows = chain["best_gates"][: 4 * chain["best_size"].item()].reshape(-1, 4).tolist()
    nodes = [*range(chain["graph.first_gate"].item()), *(row[0] for row in rows)]
    indices = {node: index for index, node in enumerate(nodes)}

    def renumber(literal: int) -> int:
        return 2 * indices[literal >> 1] + (literal & 1)

    gates = [(form, renumber(left), renumber(right)) for _, form, left, right in rows]
    return _convert_circuit(gates, list(map(renumber, chain["best_outputs"].tolist())))


def _convert_patch(
    first: int, gates: list[list[int]], replaced: list[int], replacements: list[int], gain: int
) -> dict[str, Any]:
    return {
        "first_node": first,
        "gates": _convert_gates(gates),
        "roots": replaced,
        "replacements": replacements,
        "gain": gain,
    }


def _migrate_fit(header: Mapping[str, Any], parts: Mapping[str, Fields]) -> Migrated:
    old, fields = header["identity"], parts["standing"]
    identity = {name: old[name] for name in ("data", "targets", "functions", "max_size", "initial", "chains")}
    identity["test_set"] = old.get("use of the rows", "all fitted") != "all fitted"
    errors = fields["front.errors"]
    genes, constants = (fields[f"front.{name}"].reshape(len(errors), -1) for name in ("genes", "constants"))
    state = {
        "step_count": fields["steps"].item(),
        "round_count": fields["rounds"].item(),
        "final_step": fields["doubt_ends"].item(),
        "front": [
            {"program": _migrate_formula(genes[size], constants[size])}
            for size in np.flatnonzero(errors[1:] < errors[:-1]) + 1
        ],
        "runner_up": _migrate_formula(fields["rival_genes"], fields["rival_constants"]),
        "wave_widths": [width for width in header["notes"].get("wave_widths", ()) if width],
    }
    return Migrated(
        "fit", identity, state, () if "use of the rows" in old else ("test_set",)
    )  # 0.1.0 omitted it


def _migrate_formula(genes: NDArray[Any], constants: NDArray[Any]) -> dict[str, Any]:
    """A source is a node (below 62), the node's constant (62), unused (63) or an input (from 64)."""
    codes, operands, terms, order = np.split(genes[:272], [64, 192, 208])
    node_count, term_count = genes[-2:]

    def get_name(source: int) -> str:
        return f"x{source - 64}" if source >= 64 else f"n{source}"

    nodes = [
        {
            "name": get_name(node),
            "function": _FORMULA_FUNCTIONS[codes[node]],
            "operands": [
                constants[node].item() if source == 62 else get_name(source)
                for source in operands[2 * node : 2 * node + 2]
                if source != 63
            ],
        }
        for node in order[:node_count]
    ]
    return {"nodes": nodes, "terms": [get_name(source) for source in terms[:term_count]]}


_MIGRATIONS = {
    "run": _migrate_run,
    "synth": _migrate_synth,
    "synth by windows": _migrate_windowed_synth,
    "fit": _migrate_fit,
}
