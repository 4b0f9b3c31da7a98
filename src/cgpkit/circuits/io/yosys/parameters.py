"""What Yosys's netlists omit about parameters: their declared types, and the precision of real values."""

import re
from collections.abc import Sequence

from cgpkit.utils.errors import InputError

_REAL = r"\d[\d_]*(?:\.\d[\d_]*)?[eE][+-]?\d+|\d[\d_]*\.\d[\d_]*"
_ROUNDED_PARAMETER = re.compile(r"Replacing floating point parameter (\S+)\.(\S+) = (\S+) with string")
_PARAMETER_NODE = re.compile(r"^      AST_PARAMETER .*? str='\\(\S+)'(.*)\n((?: {8}.*\n)*)", re.MULTILINE)
_MAX_COMPUTED_DECIMALS = 4  # of Yosys's six; two trailing zeros are the evidence that nothing was rounded


def parse_parameter_types(syntax_tree: str) -> dict[str, dict[str, bool]]:
    """Return whether each parameter that has a range is signed, by module, from `-dump_ast1`."""
    parts = re.split(r"^ +AST_MODULE .*? str='(?:\$abstract)?\\(\S+)'.*", syntax_tree, flags=re.MULTILINE)
    return {
        module: {
            name: "signed" in flags.split()
            for name, flags, children in _PARAMETER_NODE.findall(text)
            if re.search(r"^ {8}AST_(RANGE|WIRETYPE) ", children, re.MULTILINE)
        }
        for module, text in zip(parts[1::2], parts[2::2], strict=True)
    }


def list_real_overrides(log: str) -> list[tuple[str, str, str]]:
    """Return the instance, the name and the six-decimal value of each real override in `log`."""
    return list(dict.fromkeys(_ROUNDED_PARAMETER.findall(log)))


def require_exact_reals(overrides: Sequence[tuple[str, str, str]], source: str) -> None:
    """Refuse an override that Yosys rounded. No output of Yosys has more digits, so this reads `source`."""
    source = re.sub(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', " ", source, flags=re.DOTALL)
    literals = {_parse_real(text) for text in re.findall(rf"(?<![\w'$.])(?:{_REAL})", source)}
    for instance, name, text in overrides:
        value = abs(float(text))
        arguments = re.findall(rf"\.\s*\\?{re.escape(name)}\s*\(\s*[+-]?([^)]*?)\s*\)", source)
        is_literal = bool(arguments) and all(re.fullmatch(rf"{_REAL}|\d+", one) for one in arguments)
        candidates = set(map(_parse_real, arguments)) if is_literal else set()
        matches = _select_rounded_to(value, candidates) or _select_rounded_to(value, literals)
        is_exact = matches == {value} if matches else round(value, _MAX_COMPUTED_DECIMALS) == value
        if not is_exact:
            raise InputError(
                f"Yosys would round the real parameter {name} of the instance {instance!r} to {text}; "
                "pass a literal with at most six decimals, or make the value the module's default"
            )


def _parse_real(text: str) -> float:
    return float(text.replace("_", ""))


def _select_rounded_to(value: float, candidates: set[float]) -> set[float]:
    return {candidate for candidate in candidates if round(candidate, 6) == value}
