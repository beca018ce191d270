"""The source files of each crate import each other in no circle."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CRATES = sorted(ROOT.glob("crates/*/src"))


def code(path):
    """Without comments, strings and unit tests."""
    text = path.read_text().split("#[cfg(test)]\nmod tests")[0]
    return re.sub(r'//[^\n]*|"(?:\\.|[^"\\])*"', "", text)


def expand(tree):
    """The paths in a `use` tree, such as a::{b, c::d}."""
    inner = re.search(r"([\w:]*)\{([^{}]*)\}", tree)
    if not inner:
        return [re.sub(r"\s+as\s+\w+", "", path).strip().split("::") for path in tree.split(",") if path.strip()]
    flat = ",".join(inner[1] + item.strip() for item in inner[2].split(",") if item.strip())
    return expand(tree[: inner.start()] + flat + tree[inner.end() :])


class Crate:
    def __init__(self, source):
        files = [path for path in source.rglob("*.rs") if "bin" not in path.relative_to(source).parts]
        parts = {path: path.relative_to(source).with_suffix("").parts for path in files}
        self.files = {own[:-1] if own[-1] in ("lib", "mod") else own: path for path, own in parts.items()}
        self.code = {module: code(path) for module, path in self.files.items()}

    def uses(self, module):
        return [path for tree in re.findall(r"\buse ([^;]+);", self.code[module]) for path in expand(tree)]

    def define(self, module, path):
        """The module that defines what `path` names in `module`, through any re-exports."""
        first, *rest = path
        if first in ("crate", "$crate", "super", "self") or (*module, first) in self.files:
            start = {"crate": (), "$crate": (), "super": module[:-1], "self": module}.get(first, (*module, first))
            return self.find(start, rest)
        return None

    def find(self, module, path):
        if not path:
            return module
        imported = next((own for own in self.uses(module) if own[-1] == path[0] and len(own) > 1), None)
        if path[0] == "super" or (*module, path[0]) in self.files:
            return self.define(module, path)
        return self.define(module, imported + path[1:]) if imported else module

    def imports(self, module):
        text = self.code[module]
        private = re.sub(r"\bpub(\([\w ]+\))? use [^;]+;", "", text)
        paths = [path for tree in re.findall(r"\buse ([^;]+);", private) for path in expand(tree)]
        body = re.sub(r"\buse [^;]+;", "", text)
        paths += [path.split("::") for path in re.findall(r"(?<![\w:])\w+(?:::\w+)+", body)]
        paths += [path for path in self.uses(module) if re.search(rf"\b{re.escape(path[-1])}\b", body)]
        return {self.define(module, path) for path in paths} - {None, module}


@pytest.mark.parametrize("source", CRATES, ids=lambda source: source.parent.name)
def test_no_files_import_each_other_in_a_circle(source):
    crate = Crate(source)
    name = {module: str(path.relative_to(source)) for module, path in crate.files.items()}
    graph = {name[module]: {name[other] for other in crate.imports(module)} for module in crate.files}
    assert len(graph) == 1 or any(graph.values())
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        raise AssertionError(" imports ".join(reversed(error.args[1]))) from None
