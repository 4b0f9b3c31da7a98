"""The syntax of Liberty: nested groups of attributes. One regular expression matches a whole statement."""

import math
import re
from dataclasses import dataclass, field

from cgpkit.circuits.io.parsing import LineError, quote

_SPACE = r"(?:[\s\\;]++|/\*.*?\*/|//[^\n]*+)*+"
_STATEMENT = re.compile(
    rf"""{_SPACE}(?:
        (?P<name>[\w.]++){_SPACE}(?:
            :[\s\\]*+(?:"(?P<string>[^"]*+)"|(?P<word>(?:[^;\n"{{}}/]|/(?![*/]))++))
            |\((?P<arguments>(?:"[^"]*+"|[^"(){{}}]++)*+)\){_SPACE}(?P<open>\{{)?
        )|(?P<close>\}})|(?P<end>\Z)|(?P<invalid>)
    )""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_SEPARATORS = str.maketrans('",\\', "   ")


@dataclass(slots=True)
class Group:
    """A group such as `cell (NAME) {...}`.

    Attributes:
        attributes: The text of each value. That of a complex attribute is all between its parentheses.
    """

    kind: str
    name: str
    line: int
    attributes: dict[str, str] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)

    def get_groups(self, *kinds: str) -> list[Group]:
        return [group for group in self.groups if group.kind in kinds]

    def get_flag(self, name: str) -> bool:
        return self.attributes.get(name, "").lower() == "true"

    def get_numbers(self, name: str) -> list[float]:
        """Return the numbers in the attribute `name`, or none if it is absent."""
        numbers = []
        for word in split_values(self.attributes.get(name, "")):
            try:
                numbers.append(float(word))
            except ValueError:
                numbers.append(math.nan)
            if not math.isfinite(numbers[-1]):
                raise self.make_error(f"has {quote(word)} in {name}, which is not a number")
        return numbers

    def get_quantity(self, name: str) -> float | None:
        """Return the attribute `name`, which must be one number that is not negative, or None if absent."""
        if name not in self.attributes:
            return None
        numbers = self.get_numbers(name)
        if len(numbers) != 1 or numbers[0] < 0:
            raise self.make_error(f"needs a {name} of at least 0, not {quote(self.attributes[name])}")
        return numbers[0]

    def make_error(self, problem: str) -> LineError:
        return LineError(self.line, f"{self.kind} ({self.name:.60}) {problem}")


def split_values(text: str) -> list[str]:
    """Split a list of numbers or names, with or without quotes, commas and continued lines."""
    return (_COMMENT.sub(" ", text) if "/*" in text else text).translate(_SEPARATORS).split()


def parse_groups(text: str) -> list[Group]:
    """Return the top-level groups of `text`."""
    stack = [Group("file", "", 1)]
    line, counted_offset = 1, 0
    for match in _STATEMENT.finditer(text):
        name, string, word, arguments, opening, closing, end, _ = match.groups()
        if name and not opening and name != "include_file":
            stack[-1].attributes[name] = (string or word or arguments or "").strip()
            continue
        if closing and len(stack) > 1:
            stack.pop()
            continue
        offset = match.start("name") if name else match.end()
        line, counted_offset = line + text.count("\n", counted_offset, offset), offset
        if opening:
            group = Group(name, " ".join(split_values(arguments)), line)
            stack[-1].groups.append(group)
            stack.append(group)
        elif name:
            raise LineError(line, "include_file is not supported; paste that file in its place")
        elif closing:
            raise LineError(line, "this } closes no group")
        elif len(stack) > 1 and text.find("}", offset) < 0:
            group = stack[:3][-1]
            open_group = f"{group.kind} ({group.name:.60}), which starts on line {group.line}"
            raise LineError(line, f"the file ends inside {open_group}; is it truncated?")
        elif end is None:
            found = text[offset : offset + 100].partition("\n")[0]
            raise LineError(line, f"expected a Liberty attribute or group, not {quote(found)}")
    return stack[0].groups
