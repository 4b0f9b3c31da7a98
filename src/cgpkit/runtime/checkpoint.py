"""A search's checkpoint file.

It is a ZIP archive, so every member has a checksum. `header.json` holds the meaning: the job, its
identity, the seed and the state. Other members are raw snapshots, which only the build that wrote them
reads. Loading runs no code.
"""

import io
import json
import logging
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

lazy import filelock

from cgpkit.jit.cache import get_build_digest
from cgpkit.jit.snapshot import Snapshot
from cgpkit.runtime.random import resolve_seed
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike, is_stream, require_format, require_writable, write_atomically
lazy from cgpkit.runtime.migrations import migrate_checkpoint

FORMAT = "cgpkit-checkpoint"
VERSION = 3
MAX_UNPACKED_BYTES = 2**32
_HEADER = "header.json"

type State = dict[str, Any]


class Checkpoint:
    """A context manager that locks a checkpoint file and reads it if it exists.

    Args:
        path: None for a search without a checkpoint, which then only gets its `seed` here.
        job: The command whose search this is: "run", "synth" or "fit".
        identity: The user's inputs that determine the search, apart from its budget and seed, as JSON
            values. A file that differs in any is refused and left as it is.
        seed: The user's seed, if any.
        defaults: What a file without one of the identity's keys was run with. Otherwise None.
        hints: By identity key, a sentence for the error when that key differs.
        is_unknown: Given an identity key and its stored value, whether the two cannot be compared.

    Attributes:
        seed: The user's seed, or else the file's, or else a new one.
        state: The stored state, or None for a new search.
        unknown_keys: The identity keys that could not be compared.

    Raises:
        InputError: The file is in use, is damaged, or belongs to another search.
    """

    def __init__(
        self,
        path: PathLike | None,
        job: str,
        identity: Mapping[str, Any],
        seed: int | None,
        *,
        defaults: Mapping[str, Any] = frozendict(),
        hints: Mapping[str, str] = frozendict(),
        is_unknown: Callable[[str, Any], bool] = lambda name, stored: False,
    ) -> None:
        self.path, self.job, self.seed = path, job, resolve_seed(seed)
        self.state: State | None = None
        self.unknown_keys: list[str] = []
        self._identity, self._defaults = json.loads(json.dumps([dict(identity), dict(defaults)]))
        self._has_given_seed, self._is_unknown = seed is not None, is_unknown
        self._hints = hints
        self._snapshots: dict[str, Snapshot] = {}
        self._restarts_round = self._needs_backup = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self.path is not None:
                require_writable(self.path)
                if not is_stream(self.path):
                    stack.enter_context(_lock_checkpoint(Path(self.path)))
                if Path(self.path).is_file():
                    self._load(Path(self.path))
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def restore(self, restore_search: Callable[[State, Mapping[str, Snapshot]], None]) -> None:
        """Pass the stored state and snapshots, if there are any, to `restore_search`."""
        if self.state is None:
            return
        try:
            restore_search(self.state, self._snapshots)
        except InputError as error:
            raise InputError(f"cannot resume from checkpoint {self.path}: {error}") from None
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"checkpoint {self.path} is damaged: {error!r}") from error
        if self._restarts_round:
            logging.getLogger("cgpkit").warning(
                "Checkpoint %s is from another build of cgpkit. The search keeps its best result and its "
                "counters and starts a new round, so its seed alone does not reproduce it.",
                self.path,
            )

    def save(self, state: State, snapshots: Mapping[str, Snapshot] = frozendict()) -> None:
        """Replace the file atomically. NumPy values in `state` are stored as lists and numbers."""
        if self.path is None:
            return
        if self._needs_backup:  # an old file's identity cannot always be compared in full
            write_atomically(backup_path := f"{self.path}.bak", Path(self.path).read_bytes())
            logging.getLogger("cgpkit").info("The checkpoint's earlier format is kept as %s.", backup_path)
            self._needs_backup = False
        header = {"format": FORMAT, "version": VERSION, "job": self.job, "identity": self._identity}
        header |= {"seed": self.seed, "state": state, "build": get_build_digest()}
        header["snapshots"] = {name: snapshot.layout for name, snapshot in snapshots.items()}
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            text = json.dumps(header, separators=(",", ":"), default=lambda array: array.tolist())
            archive.writestr(_HEADER, text)
            for name, snapshot in snapshots.items():
                archive.writestr(name, snapshot.content)
        write_atomically(self.path, stream.getvalue())

    def _load(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise InputError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB")
                header = require_format(json.loads(archive.read(_HEADER)), FORMAT, VERSION)
                if header["version"] < VERSION:
                    header, self._needs_backup = migrate_checkpoint(header, archive.read), True
                layouts = header["snapshots"]
                self._restarts_round = bool(layouts) and header["build"] != get_build_digest()
                if not self._restarts_round:
                    self._snapshots = {name: Snapshot(layouts[name], archive.read(name)) for name in layouts}
            mismatch = self._find_mismatch(header)
            self.seed, self.state = resolve_seed(header["seed"]), dict(header["state"])
        except InputError as error:
            raise InputError(f"cannot resume from checkpoint {path}: {error}") from None
        except PermissionError as error:
            raise InputError(f"cannot read checkpoint {path}: {error.strerror}") from None
        except MemoryError:
            raise
        except Exception as error:  # each of zipfile's decoders has exceptions of its own
            raise InputError(f"{path} is damaged, or not a checkpoint") from error
        if mismatch:
            raise InputError(f"checkpoint {path} {mismatch}. Give another path to start a new search")

    def _find_mismatch(self, header: Mapping[str, Any]) -> str | None:
        if header["job"] != self.job:
            return f"belongs to `cgpkit {header['job']}`, not to `cgpkit {self.job}`"
        stored = self._defaults | header["identity"] | {"seed": header["seed"]}
        current = self._defaults | self._identity
        current["seed"] = self.seed if self._has_given_seed else header["seed"]
        for name in current | stored:
            old, new = stored.get(name), current.get(name)
            if name in header.get("unknown_keys", ()) or (old != new and self._is_unknown(name, old)):
                self.unknown_keys.append(name)
            elif old != new:
                hint = f". {self._hints[name]}" if name in self._hints else ""
                return f"has {name}={old!r:.70}, but this search has {name}={new!r:.70}{hint}"
        return None


def read_identity(path: PathLike | None) -> Mapping[str, Any] | None:
    """Return the identity as a file stores it, or None if it is unreadable, which `Checkpoint` reports."""
    if path is not None and Path(path).is_file():
        with suppress(Exception), zipfile.ZipFile(path) as archive:
            if archive.getinfo(_HEADER).file_size <= MAX_UNPACKED_BYTES:
                return dict(json.loads(archive.read(_HEADER))["identity"])
    return None


@contextmanager
def _lock_checkpoint(path: Path) -> Iterator[None]:
    """Lock a file beside `path`, which is itself replaced at each save. The lock ends with its process."""
    lock_path = (target := path.resolve()).with_name(f".{target.name}.lock")
    try:
        lock = filelock.FileLock(lock_path).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"checkpoint {path} is in use by another search; give another path") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):
                lock_path.unlink()  # safe while held: filelock rejects a lock on an unlinked file
