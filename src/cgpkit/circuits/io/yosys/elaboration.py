"""The first Yosys run: from source files to a flattened word-level netlist, without any optimization."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cgpkit.circuits.io.yosys.cells import REGISTER_MARK, is_black_box
from cgpkit.circuits.io.yosys.library import stage_stubs
from cgpkit.circuits.io.yosys.parameters import (
    list_real_overrides,
    parse_parameter_types,
    require_exact_reals,
)
from cgpkit.circuits.io.yosys.process import Json, Workspace, YosysError, split_rtlil_modules, to_verilog_name
from cgpkit.circuits.io.yosys.sources import (
    WRAPPER,
    VerilogOptions,
    parse_assignments,
    render_value,
    render_wrapper,
    stage_sources,
)
from cgpkit.circuits.networks.cells import CellLibrary
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike

_log = logging.getLogger("cgpkit")

_HIERARCHY_ATTRIBUTES = ("KEEP_HIERARCHY", "dont_touch", "DONT_TOUCH")  # other vendors' keep_hierarchy
_DROPPED_TASK = re.compile(
    r"^(.*?):(\d+)[\d.-]*: Warning: "
    r"(?:System task `(\$\w+)' outside initial block|Ignoring call to system task (\$\w+))",
    re.MULTILINE,
)
_LOG_MESSAGE = re.compile(
    r"^(?:.*\b(?:Warning|Note|Info): |compliance with|use of @|Parameter |Reprocessing |Found cached|\s).*",
    re.MULTILINE,
)
_TASK_ADVICE = "enclose it in `ifndef SYNTHESIS, or use a current Yosys, which keeps $display and $write"


@dataclass(frozen=True)
class Elaboration:
    """A design's word-level netlist.

    Attributes:
        modules: Yosys's JSON of every module, by name.
        rtlil: The same netlist as RTLIL, which also has the types of parameters.
        names: The top module's key in `modules`, then those of the kept modules.
        top: The top module's name in the source.
        is_flattened: Whether any instance was merged into its parent module.
        included_paths: The files that the sources include.
        library: The cells that the design may instantiate without declaring them.
        parameter_types: Whether each parameter that has a range is signed, by the module's source name.
        overrides: The Verilog literal of each parameter that the options set.
    """

    modules: dict[str, Json]
    rtlil: str
    names: list[str]
    top: str
    is_flattened: bool
    included_paths: tuple[str, ...]
    library: CellLibrary | None
    parameter_types: dict[str, dict[str, bool]]
    overrides: dict[str, str]


def elaborate_design(
    workspace: Workspace,
    paths: Sequence[PathLike],
    options: VerilogOptions,
    library: CellLibrary | None = None,
) -> Elaboration:
    """Parse `paths`, select the top module, and flatten every instance that need not be kept."""
    sources = stage_sources(workspace, paths, options) + stage_stubs(workspace, library)
    parameters = parse_assignments("parameter", options.parameter)
    top = _select_top(_list_modules(workspace, sources), paths) if options.top is None else options.top
    wrapper = workspace.write("wrapper.v", render_wrapper(top, parameters))
    commands = [
        f"read_verilog {wrapper}",
        f"hierarchy -check -top {WRAPPER}",
        f"{workspace.write_rtlil} {workspace.prefix}/processes.il",
        "proc -noopt",
        # Until the first opt_clean, a register drives the variable that declares it, not an alias.
        f"setattr -set {REGISTER_MARK} 1 t:$*ff* t:$*latch* %u %co1:+[Q] w:* %i",
        *(f"setattr -mod -set keep_hierarchy 1 A:{name}" for name in _HIERARCHY_ATTRIBUTES),
        *(f"setattr -set keep_hierarchy 1 a:{name} c:* %i" for name in (*_HIERARCHY_ATTRIBUTES, "keep")),
        "flatten",
        "delete =p:*",  # those of white boxes, which JSON cannot hold
        f"tee -q -o {workspace.prefix}/parameters.txt chparam -list",
        f"write_json {workspace.prefix}/elaborated.json",
        f"{workspace.write_rtlil} {workspace.prefix}/elaborated.il",
    ]
    try:
        log = run_on_sources(workspace, sources, commands)
    except YosysError as error:
        raise _explain_error(error, workspace, sources, top, list(parameters), library) from None
    _require_system_tasks_kept(log, workspace.has_print_cells)
    _require_defined_case_items(workspace.read("processes.il"))
    modules = workspace.read_modules("elaborated.json")
    names = [modules[WRAPPER]["cells"]["top_instance"]["type"]]
    if is_black_box(modules[names[0]]):
        raise InputError(f"the top module {top!r} is empty or a black box")
    for name in names:
        types = dict.fromkeys(cell["type"] for cell in modules[name]["cells"].values())
        kept = [key for key in types if key in modules and not is_black_box(modules[key])]
        names += [key for key in kept if key not in names]
    if library and names[1:]:
        raise InputError(
            f"the module {to_verilog_name(names[1])!r} must not be flattened, but timing with a library "
            "needs a flat design; remove keep_hierarchy, keep or dont_touch, or make that module the top"
        )
    wires = [wire for name in names for wire in modules[name]["netnames"].values()]
    is_flattened = any(" " in wire["attributes"].get("hdlname", "").strip() for wire in wires)
    rtlil, included_paths = workspace.read("elaborated.il"), workspace.list_linked_inputs()
    overrides = {name: render_value(name, value) for name, value in parameters.items()}
    if reals := list_real_overrides("".join(_list_used_sections(log))):
        texts = [Path(path).read_text("utf-8", "replace") for path in (*paths, *included_paths)]
        texts += [workspace.read("defines.v"), workspace.read("wrapper.v")]
        require_exact_reals(reals, "\n".join(texts))
    parameter_types = {}
    if not library and any(modules[name].get("parameter_default_values") for name in names):
        dumps = [f"-defer -dump_ast1 {source}" for source in sources]
        parameter_types = parse_parameter_types(run_on_sources(workspace, dumps, []))
    return Elaboration(
        modules,
        rtlil,
        names,
        to_verilog_name(top),
        is_flattened,
        included_paths,
        library,
        parameter_types,
        overrides,
    )


def run_on_sources(workspace: Workspace, sources: list[str], commands: list[str]) -> str:
    """Read `sources` and run `commands`. A .v file that is not Verilog is read again as SystemVerilog."""
    errors = []
    for command in ("read_verilog", "read_verilog -sv"):
        try:
            return workspace.run([*(f"{command} {source}" for source in sources), *commands])
        except YosysError as error:
            errors.append(error)
    # Within one file the logs have the same length, and the later line is the real error.
    worst = max(errors, key=lambda error: (error.progress // 100, _get_line_number(error)))
    if "unexpected end of file" in str(worst):
        raise YosysError(f"{worst} (Yosys also stops at a non-ASCII character outside a comment or a string)")
    raise worst


def _get_line_number(error: YosysError) -> int:
    return int(match[1]) if (match := re.search(r", line (\d+): ", str(error))) else 0


def _list_modules(workspace: Workspace, sources: list[str]) -> dict[str, Json]:
    run_on_sources(workspace, sources, ["delete =p:*", f"write_json {workspace.prefix}/modules.json"])
    return workspace.read_modules("modules.json")


def _select_top(modules: dict[str, Json], paths: Sequence[PathLike]) -> str:
    instantiated = {cell["type"] for module in modules.values() for cell in module["cells"].values()}
    candidates = [name for name in modules if name not in instantiated and not is_black_box(modules[name])]
    if len(candidates) == 1:
        return candidates[0]
    files = ", ".join(map(str, paths))
    if not candidates:
        raise InputError(f"{files}: there is no top module; all are empty or instantiated, or none exists")
    raise InputError(f"{files}: several modules could be the top; set top to one of {', '.join(candidates)}")


def _explain_error(
    error: YosysError,
    workspace: Workspace,
    sources: list[str],
    top: str,
    parameters: list[str],
    library: CellLibrary | None,
) -> InputError:
    message = str(error)
    if match := re.match(r"Module '(.*)' referenced in module '(.*)' in cell '(.*)' is not part", message):
        if match[2] == WRAPPER:
            cell_names = library.descriptions if library else {}
            names = (
                ", ".join(key for key in _list_modules(workspace, sources) if key not in cell_names) or "none"
            )
            return InputError(f"there is no module {top!r}; the modules are {names}")
        if library:
            return InputError(
                f"unknown cell {match[1]!r} of the instance {match[3]!r}; it is not in {library.name}. "
                "Add its library, its file, or a declaration of its ports with (* blackbox *)"
            )
        return InputError(
            f"the module {match[1]!r} of the instance {match[3]!r} is not defined; "
            "add its file, or a declaration of its ports with (* blackbox *). If it is a library cell, give "
            "--liberty; `convert --liberty` to .aig gives its logic as gates"
        )
    match = re.match(r"Module '(.*)' referenced .* in cell '(.*)' does not have a port named '(.*)'", message)
    if match and library and match[1] in library.descriptions:
        return InputError(
            f"the instance {match[2]!r} connects {match[3]}, which is not a signal pin of {match[1]!r} in "
            f"{library.name}; if it is a power pin, write the netlist without power connections"
        )
    if "defparam" in message or "does not have a parameter named" in message:
        for name in parameters:
            if re.search(rf"['`]\\?{re.escape(name)}['`]", message):
                return InputError(f"the module {top!r} has no parameter {name}")
    return error


def _require_defined_case_items(rtlil: str) -> None:
    """Refuse a case item with a literal x or z. It matches no 0 or 1, but `proc` takes it for a wildcard."""
    for name, text in split_rtlil_modules(rtlil).items():
        if match := re.search(r"^ +case (?:.* )?(\d+)'s?([01-]*[xz][01xz-]*)", text, re.MULTILINE):
            item, module = f"{match[1]}'b{match[2].replace('-', '?')}", name.split("\\")[1]
            raise InputError(
                f"the case item {item} in the module {module!r} has a constant x or z, which gates "
                "cannot detect; remove it, or use casez with ? as a wildcard"
            )


def _list_used_sections(log: str) -> list[str]:
    """Return the parts of `log` in which Yosys elaborates the modules that the design uses."""
    used = set(re.findall(r"^Used module: +(\S+)", log.rpartition("Top module:")[2], re.MULTILINE))
    parts = re.split(r"^Generating RTLIL representation for module `(.*)'\.\n", log, flags=re.MULTILINE)
    return [section for name, section in zip(parts[1::2], parts[2::2], strict=True) if name in used]


def _require_system_tasks_kept(log: str, has_print_cells: bool) -> None:
    """Refuse a design if Yosys dropped a system task from a module that it uses."""
    for section in _list_used_sections(log):
        if match := _DROPPED_TASK.search(section):
            location = match[1] if match[2] == "0" else f"{match[1]}, line {match[2]}"
            raise InputError(f"{location}: this Yosys would drop {match[3] or match[4]}; {_TASK_ADVICE}")
        # Without print cells, the only trace of an initial $display is its text in the log.
        printed = _LOG_MESSAGE.sub("", re.split(r"^$|^Successfully finished", section, flags=re.MULTILINE)[0])
        if printed.strip() and not has_print_cells:
            text = printed.strip().splitlines()[0]
            raise InputError(f"this Yosys would drop $display of {text!r:.60}; {_TASK_ADVICE}")
        for location, identifier in re.findall(r"(.*): Warning: Identifier `\\(.*)' is implicitly", section):
            _log.warning("%s: %s is not declared, so it is a one-bit wire.", location, identifier)
