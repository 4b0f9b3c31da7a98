"""What the parsers share: numbered lines, integers, topological sorting, and cubes.

A cube is a product term, as PLA and BLIF write it: a 0, 1 or - for each fanin. A cover is a sum of cubes.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

from cgpkit.circuits.networks.builder import Builder
from cgpkit.circuits.networks.table import get_input_columns
from cgpkit.utils.errors import InputError


class LineError(InputError):
    """An error at a line of a file. `prefix_errors` adds the file's name."""

    prefix_separator = ","

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


def iter_content_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line that is not blank, without its # comment."""
    for line, raw_text in enumerate(text.splitlines(), 1):
        if content := raw_text.partition("#")[0].strip():
            yield line, content


def quote(text: str) -> str:
    """Quote `text` for a message, abbreviated to 60 characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def parse_integer(line: int, token: str, description: str, maximum: int) -> int:
    """Parse `token` as an integer from 0 to `maximum`. `description` names it in an error."""
    if not (token.isascii() and token.isdigit()):
        raise LineError(line, f"{description} must be a whole number, not {quote(token)}")
    if len(token) > 40 or int(token) > maximum:
        raise LineError(line, f"{description} is {token:.40}, but can be at most {maximum:,}")
    return int(token)


def sort_topologically[Key: Hashable](
    fanins: Mapping[Key, Sequence[Key]], make_cycle_error: Callable[[Key], Exception]
) -> Iterator[Key]:
    """Yield each key after those of its fanins that are keys, and otherwise in the mapping's order."""
    is_finished: dict[Key, bool] = {}
    for root in fanins:
        if root in is_finished:
            continue
        for fanin in fanins[root]:
            if fanin not in is_finished and fanin in fanins:
                break
        else:  # the fast path: most files are already in order
            is_finished[root] = True
            yield root
            continue
        is_finished[root] = False
        stack = [(root, iter(fanins[root]))]
        while stack:
            key, remaining = stack[-1]
            for fanin in remaining:
                if is_finished.get(fanin) is False:
                    raise make_cycle_error(fanin)
                if fanin not in is_finished and fanin in fanins:
                    is_finished[fanin] = False
                    stack.append((fanin, iter(fanins[fanin])))
                    break
            else:
                stack.pop()
                is_finished[key] = True
                yield key


def build_cube(builder: Builder, cube: str, fanins: Sequence[int]) -> int:
    """Return the literal of `cube` over the literals `fanins`."""
    pairs = zip(cube, fanins, strict=True)
    return builder.and_all([fanin ^ (symbol == "0") for symbol, fanin in pairs if symbol != "-"])


def tabulate_cover(cubes: Iterable[str], fanin_count: int) -> int:
    """Return the truth table of the sum of `cubes`."""
    column = 0
    for cube in cubes:
        rows = (1 << (1 << fanin_count)) - 1
        for symbol, fanin in zip(cube, get_input_columns(fanin_count), strict=True):
            if symbol != "-":
                rows &= fanin if symbol == "1" else ~fanin
        column |= rows
    return column
