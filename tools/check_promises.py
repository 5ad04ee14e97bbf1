#!/usr/bin/env python3
"""Checks that each row of the tables in docs/internals/promises.md links to tests that exist.

The compiler checks that the tests run: a TEST() that no main() lists is an unused function.
"""
import re
import sys
from collections.abc import Iterator
from pathlib import Path


def mistakes_in_row(row: str, folder: Path) -> Iterator[str]:
    """The last cell of a row has its tests, each as a link: [name](../tests/file.c)."""
    for link in row.rstrip("| ").rpartition("|")[2].strip().split("<br>"):
        parts = re.fullmatch(r"\[(\w+)\]\((.+)\)", link)
        if not parts:
            yield f'"{link}" is not a link to a test'
            continue
        name, source = parts[1], folder / parts[2]
        if not source.is_file():
            yield f"{parts[2]} does not exist"
        elif not re.search(rf"^(TEST|PROPERTY)\({name}[,)]", source.read_text(), re.MULTILINE):
            yield f"{parts[2]} has no test {name}"


def mistakes_in_page(page: Path) -> Iterator[str]:
    in_table, rows = False, 0
    for number, line in enumerate(page.read_text().splitlines(), 1):
        if in_table and line.startswith("|"):
            rows += 1
            yield from (f"{page}:{number}: {text}" for text in mistakes_in_row(line, page.parent))
        else:
            in_table = line.startswith("|---")
    if not rows:
        yield f"{page}: there is no table of promises"


if __name__ == "__main__":
    sys.exit("\n".join(mistakes_in_page(Path(sys.argv[1]))) or None)
