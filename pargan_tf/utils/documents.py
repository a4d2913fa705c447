"""YAML 1.2 and JSON documents. Malformed, ambiguous or oversized input raises a one-line ParganError."""

import io
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver

from pargan_tf.errors import ParganError

MAX_DEPTH = 64
MAX_ALIASED_NODES = 100_000
_TAG = "tag:yaml.org,2002:"
_DECIMAL_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]*)")


class _Constructor(SafeConstructor):
    """Dates, and integers with a leading zero such as 0700, are names more often than values, so they stay text."""

    def construct_integer(self, node: ScalarNode) -> int | str:
        return self.construct_yaml_int(node) if _DECIMAL_INTEGER.fullmatch(node.value) else node.value


class _VerbatimConstructor(SafeConstructor):
    """Every scalar except null, as it is spelled."""


class _Representer(SafeRepresenter):
    """Writes scalars that YAML 1.1 readers, such as PyYAML, read the same."""

    def represent_text(self, value: str) -> ScalarNode:
        is_plain = VersionedResolver((1, 1)).resolve(ScalarNode, value, (True, False)) == f"{_TAG}str"
        return self.represent_scalar(f"{_TAG}str", value, style=None if is_plain else "'")

    def represent_real(self, value: float) -> ScalarNode:
        node = self.represent_float(value)
        node.value = re.sub(r"^(-?\d+)e", r"\1.0e", node.value)
        return node

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Constructor.add_constructor(f"{_TAG}int", _Constructor.construct_integer)
for _name in ("timestamp", "value"):
    _Constructor.add_constructor(_TAG + _name, SafeConstructor.construct_yaml_str)
for _name in ("timestamp", "value", "int", "float", "bool"):
    _VerbatimConstructor.add_constructor(_TAG + _name, SafeConstructor.construct_yaml_str)
_Representer.add_representer(str, _Representer.represent_text)
_Representer.add_representer(float, _Representer.represent_real)


def parse_yaml(text: str | bytes, origin: str, verbatim: bool = False) -> Any:
    """Parse one YAML 1.2 document.

    Args:
        text: The document. Bytes may be UTF-8, or UTF-16 with a byte order mark.
        origin: The file or flag that error messages name.
        verbatim: Return numbers and booleans as the strings that spell them, so that `1.10` stays "1.10".

    Example:
        >>> parse_yaml("{rate: 1e-4, source: off, targets: [0700]}", "example")
        {'rate': 0.0001, 'source': 'off', 'targets': ['0700']}
    """
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _VerbatimConstructor if verbatim else _Constructor
    yaml.max_depth = MAX_DEPTH
    try:
        root = yaml.compose(text)
        if root is None:
            return None
        _check_nodes(root)
        return yaml.constructor.construct_document(root)
    except (MaxDepthExceededError, RecursionError):
        problem = f"it is nested more than {MAX_DEPTH} levels deep"
    except MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem))) + line
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:  # Also from tags and directives.
        problem = str(error)
    raise ParganError(f"{origin} is not valid YAML: {' '.join(problem.split())}.")


def read_yaml(path: Path) -> Any:
    """Parse the file at `path` as `parse_yaml` does."""
    return parse_yaml(path.read_bytes(), str(path))


def format_yaml(value: Any) -> str:
    """Serialize dicts, lists and scalars in block style, with keys in insertion order."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**31
    stream = io.StringIO()
    yaml.dump(value, stream)
    return stream.getvalue()


def read_json(path: Path) -> Any:
    """Parse a JSON file in UTF-8 or UTF-16, refusing duplicate keys and more than `MAX_DEPTH` levels."""
    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=_build_object)
        level = [[document]]
        for _ in range(MAX_DEPTH + 1):
            children = (item.values() if type(item) is dict else item for item in level)
            level = [child for items in children for child in items if type(child) in (dict, list)]
        if not level:
            return document
    except RecursionError:
        pass
    except ValueError as error:
        raise ParganError(f"{path} is not valid JSON: {error}.") from None
    raise ParganError(f"{path} is not valid JSON: it is nested more than {MAX_DEPTH} levels deep.")


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} occurs twice in one object")
    return mapping


def _check_nodes(root: Node) -> None:
    """Walk the document with its aliases expanded, so that a cycle or an alias bomb is never constructed."""
    visited: set[int] = set()
    aliased_count, stack = 0, [(root, 1)]
    while stack:
        node, depth = stack.pop()
        aliased_count += id(node) in visited
        visited.add(id(node))
        if depth > MAX_DEPTH:
            raise RecursionError
        if aliased_count > MAX_ALIASED_NODES:
            raise ValueError(f"its aliases expand to more than {MAX_ALIASED_NODES} values")
        if isinstance(node, MappingNode):
            _check_unique_keys(node)
            stack += ((child, depth + 1) for pair in node.value for child in pair)
        elif not isinstance(node, ScalarNode):
            stack += ((child, depth + 1) for child in node.value)


def _check_unique_keys(node: MappingNode) -> None:
    keys = set()
    for key, _ in node.value:
        if isinstance(key, ScalarNode):
            if key.value in keys:
                raise ValueError(f"'{key.value}' is set a second time on line {key.start_mark.line + 1}")
            keys.add(key.value)
