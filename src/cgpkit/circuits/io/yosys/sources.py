"""The options for reading Verilog, and staging the source files.

Yosys splits a script at spaces and semicolons, expands wildcards, and runs `!` commands in a shell. So paths
reach it as symbolic links with generated names, and names and values as validated tokens in Verilog files.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cgpkit.circuits.io.verilog_syntax import render_string
from cgpkit.circuits.io.yosys.process import Workspace
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike, read_bytes

type Assignments = Mapping[str, object] | Iterable[str] | str
"""Values by name, or strings of the form NAME=VALUE."""

WRAPPER = "cgpkit_wrapper"

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_NUMBER = re.compile(
    r"-?([0-9][0-9_]*(\.[0-9]+)?(e[+-]?[0-9]+)?|([1-9][0-9]*)?'s?"
    r"(b[01xz][01xz_]*|o[0-7xz][0-7xz_]*|d[0-9][0-9_]*|h[0-9a-fxz][0-9a-fxz_]*))",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class VerilogOptions:
    """How to elaborate a design. The attributes are the keywords of `load_circuit`."""

    top: str | None = None
    include: PathLike | Iterable[PathLike] | None = None
    define: Assignments | None = None
    parameter: Assignments | None = None


def stage_sources(workspace: Workspace, paths: Sequence[PathLike], options: VerilogOptions) -> list[str]:
    """Link the sources into `workspace`, and return the arguments of one `read_verilog` for each."""
    include = [options.include] if isinstance(options.include, str | os.PathLike) else options.include or ()
    flags = []
    for index, directory in enumerate(include):
        if not Path(directory).is_dir():
            raise InputError(f"the include directory {directory} does not exist")
        flags.append(f"-I{_link_directory(workspace, f'include{index}', Path(directory))}")
    arguments = [workspace.write("defines.v", _render_defines(options.define))]
    for index, path in enumerate(map(Path, paths)):
        content = read_bytes(path)
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError(f"{path}: UTF-16 is not supported; save it as UTF-8")
        name = f"source{index}/cgpkit-source.v"
        (workspace.directory / name).parent.mkdir()
        staged = workspace.write(name, content.decode("utf-8-sig", errors="surrogateescape") + "\n")
        # `include and $readmemh look beside the source file.
        with suppress(PermissionError):
            for sibling in path.parent.resolve().iterdir():
                with suppress(FileExistsError):
                    workspace.link(f"source{index}/{sibling.name}", sibling)
        parent = _link_directory(workspace, f"parent{index}", path.parent)
        workspace.aliases |= {staged: str(path), f"{workspace.prefix}/source{index}/": f"{path.parent}/"}
        dialect = ["-sv"] if path.suffix.lower() == ".sv" else []
        arguments.append(" ".join([*dialect, f"-I{parent}", *flags, staged]))
    return arguments


def _link_directory(workspace: Workspace, name: str, directory: Path) -> str:
    staged = workspace.link(name, directory.resolve())
    workspace.aliases[f"{staged}/"] = f"{directory}/"
    return staged


def parse_assignments(option: str, assignments: Assignments | None) -> dict[str, object]:
    """Return the values by name. A string without `=` has the value None."""
    if isinstance(assignments, Mapping):
        values: dict[str, object] = dict(assignments)
    else:
        items = [assignments] if isinstance(assignments, str) else assignments or ()
        parts = [str(item).partition("=") for item in items]
        values = {name: value if separator else None for name, separator, value in parts}
    for name in values:
        if not (isinstance(name, str) and _IDENTIFIER.fullmatch(name)):
            raise InputError(f"the name of a {option} must be a Verilog identifier, not {name!r}")
    return values


def _render_defines(defines: Assignments | None) -> str:
    lines = []
    for name, value in parse_assignments("define", defines).items():
        text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
        if re.search(r"[\x00-\x08\x0a-\x1f]|\\$", text) or "/*" in re.sub(r'"[^"]*"', "", text):
            raise InputError(f"the value of the define {name} must be one line without comments: {text!r}")
        lines.append(f"`define {name} {text}\n")
    return "".join(lines)


def render_wrapper(top: str, parameters: Mapping[str, object]) -> str:
    """Return a module that instantiates `top` with `parameters`, so that no script need name either."""
    if not isinstance(top, str) or not top or re.search(r'[\s\x00-\x1f`"]|/[/*]', top):
        raise InputError(f"top must be the name of a module, not {top!r}")
    overrides = ", ".join(f".\\{name} ({render_value(name, value)})" for name, value in parameters.items())
    instance = f"\\{top.removeprefix('\\')} {f'#({overrides})' if overrides else ''} top_instance ();"
    return f"module {WRAPPER};\n  (* keep, keep_hierarchy *) {instance}\nendmodule\n"


def render_value(name: str, value: object) -> str:
    """Return the Verilog literal for the `value` of the parameter `name`."""
    if value is None or value == "":
        raise InputError(f"the parameter {name} needs a value, as in {name}=8")
    text = str(int(value) if isinstance(value, bool) else value)
    if _NUMBER.fullmatch(text):
        if re.fullmatch(r"[-+\d.e]+", text, re.IGNORECASE) and round(float(text), 6) != float(text):
            raise InputError(f"Yosys would round the real parameter {name}={text} to six decimals")
        return text
    if re.match(r"-?[0-9]*'|0x", text):
        raise InputError(f"the parameter {name} must be a Verilog number such as 8'hff, not {text!r}")
    return render_string(text[1:-1] if re.fullmatch(r'".*"', text, re.DOTALL) else text)
