#!/usr/bin/env python3
"""Checks the structure of the product's C code under the given root.

Includes must point down the layers, no folders may include each other in a cycle, and no struct,
union or enum tag may be defined twice. docs/internals/architecture.md describes the layers.
"""
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# A top folder may include only itself and the top folders of a lower layer.
LAYERS = {"base": 0, "core": 1, "proto": 2, "daemon": 3, "client": 3}

Sources = dict[Path, str]
# For each folder, the other folders that it includes, and the includes that make it so.
Graph = defaultdict[Path, defaultdict[Path, list[str]]]


def includes(sources: Sources) -> Iterator[tuple[Path, Path]]:
    for source, text in sources.items():
        for name in re.findall(r'^#\s*include "(.+)"', text, re.MULTILINE):
            if Path(name) in sources:
                yield source, Path(name)


def upward_includes(sources: Sources) -> Iterator[str]:
    for source, header in includes(sources):
        own, other = source.parts[0], header.parts[0]
        if own != other and LAYERS[other] >= LAYERS[own]:
            yield f"{source} includes {header}, but {other}/ is not below {own}/"


def reachable(graph: Graph, start: Path) -> set[Path]:
    seen, pending = set(), [start]
    while pending:
        folder = pending.pop()
        if folder not in seen:
            seen.add(folder)
            pending.extend(graph.get(folder, ()))
    return seen


def includes_in_cycles(sources: Sources) -> Iterator[str]:
    graph: Graph = defaultdict(lambda: defaultdict(list))
    for source, header in includes(sources):
        if source.parent != header.parent:
            graph[source.parent][header.parent].append(f"{source} includes {header}")
    for folder, uses in graph.items():
        for other, causes in uses.items():
            if folder in reachable(graph, other):
                yield from (f"{cause}, but {other}/ depends on {folder}/" for cause in causes)


def repeated_tags(sources: Sources) -> Iterator[str]:
    definitions = defaultdict(list)
    for source, text in sources.items():
        for tag in re.findall(r"\b(?:struct|union|enum) (\w+) \{", text):
            definitions[tag].append(str(source))
    for tag, places in definitions.items():
        if len(places) > 1:
            yield f"the tag {tag} is defined in {' and in '.join(places)}"


def mistakes(root: Path) -> list[str]:
    sources = {
        path.relative_to(root): path.read_text()
        for top in LAYERS
        for path in sorted((root / top).rglob("*.[ch]"))
    }
    if not sources:
        return [f"there is no C code under {root}"]
    return [*upward_includes(sources), *includes_in_cycles(sources), *repeated_tags(sources)]


if __name__ == "__main__":
    sys.exit("\n".join(mistakes(Path(sys.argv[1] if sys.argv[1:] else "."))) or None)
