"""Reading cell libraries from files, through a cache of the parsed cells."""

import gzip
import hashlib
import io
import logging
import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

lazy import msgspec
lazy import platformdirs

from cgpkit.circuits.io import genlib, liberty
from cgpkit.circuits.io.parsing import LineError, quote
from cgpkit.circuits.networks.cell_descriptions import CellDescription
from cgpkit.circuits.networks.cells import CellLibrary
from cgpkit.utils.errors import InputError, prefix_errors
from cgpkit.utils.files import MAX_FILE_BYTES, PathLike, read_bytes, write_atomically
from cgpkit.utils.memory import pause_garbage_collector

_log = logging.getLogger("cgpkit")

_PARSER_SOURCES = ("io/lib*.py", "io/genlib.py", "*/formula*.py", "networks/cell*.py")
_CHECKSUM_BYTES = 32


type LibrarySpec = PathLike | Iterable[PathLike] | CellLibrary


def resolve_library(liberty: LibrarySpec | None, dont_use: str | Iterable[str] = ()) -> CellLibrary | None:
    """Return the library for the keywords `liberty` and `dont_use`, or None if there is none."""
    patterns = [dont_use] if isinstance(dont_use, str) else list(dont_use)
    if liberty is None:
        if patterns:
            raise InputError("dont_use applies only with liberty, a cell library")
        return None
    if not isinstance(liberty, CellLibrary):
        return read_libraries(liberty, patterns)
    if not patterns:
        return liberty
    return CellLibrary(liberty.descriptions.values(), [*liberty.dont_use, *patterns], liberty.name)


@pause_garbage_collector()
def read_libraries(paths: PathLike | Iterable[PathLike], dont_use: str | Iterable[str] = ()) -> CellLibrary:
    """Read Liberty or genlib files, which may be compressed with gzip, as one library.

    Args:
        paths: One file or several. Each has its own units.
        dont_use: Glob patterns for the names of cells that a search must not instantiate.

    Raises:
        InputError: A file is missing or malformed, or two cells have the same name.
    """
    files = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    patterns = [dont_use] if isinstance(dont_use, str) else list(dont_use)
    if not files:
        raise InputError("a cell library needs at least one file")
    cells: list[CellDescription] = []
    origins: dict[str, str] = {}
    for path in files:
        content = read_bytes(path)
        with prefix_errors(path):
            for cell in _load_cells(content, Path(path)):
                if cell.name in origins:
                    problem = f"cell {quote(cell.name)} is already defined in {origins[cell.name]}"
                    raise LineError(cell.line, problem)
                origins[cell.name] = f"{path}, line {cell.line}"
                cells.append(cell)
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in origins):
            _log.warning("The dont_use pattern %s matches no cell.", quote(pattern))
    return CellLibrary(cells, patterns, " + ".join(Path(path).name for path in files))


def _load_cells(content: bytes, path: Path) -> list[CellDescription]:
    """Return the cached cells, or parse and cache them. An entry is a checksum and MessagePack data."""
    key = hashlib.sha256(_get_parser_digest() + content).hexdigest()[:24]
    directory = os.environ.get("CGPKIT_CACHE_DIR") or platformdirs.user_cache_dir("cgpkit")
    entry_path = Path(directory, f"{key}.cells")
    with suppress(OSError):
        entry = entry_path.read_bytes()
        if entry[:_CHECKSUM_BYTES] == _compute_checksum(key, entry[_CHECKSUM_BYTES:]):
            return msgspec.msgpack.decode(entry[_CHECKSUM_BYTES:], type=list[CellDescription])
    cells = _parse_cells(content, path)
    with suppress(OSError):  # a full or read-only disk costs only the cache
        entry_path.parent.mkdir(parents=True, exist_ok=True)
        payload = msgspec.msgpack.encode(cells)
        write_atomically(entry_path, _compute_checksum(key, payload) + payload)
    return cells


def _parse_cells(content: bytes, path: Path) -> list[CellDescription]:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_FILE_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"the gzip data is damaged or truncated ({error})") from None
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"uncompressed, it is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
    # Vendors' copyright comments come in any encoding; all that is read is ASCII.
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read()
    if "\0" in text:
        raise InputError("not a Liberty or genlib file in ASCII or UTF-8; a compiled .db cannot be read")
    is_genlib = ".genlib" in path.suffixes or re.match(r"(?:\s++|#.*+)*+(?:GATE|LATCH)\s", text)
    if not (cells := genlib.parse(text) if is_genlib else liberty.parse(text)):
        raise InputError("the library has no cells")
    return cells


def _compute_checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


@cache
def _get_parser_digest() -> bytes:
    """A digest of the parsers' source, so that an upgrade never reads stale entries."""
    paths = sorted(path for pattern in _PARSER_SOURCES for path in Path(__file__).parents[1].glob(pattern))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).digest()
