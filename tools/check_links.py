#!/usr/bin/env python3
"""Checks the references to the manual in the files that are named, from the root of the tree.

In a Markdown file, every relative link must lead to a file, and its anchor to a heading. In any
file, every path of a page under docs/ must exist.
"""
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

CODE_BLOCK = re.compile(r"^( *)```.*?^\1```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?![a-z]+:)([^)\s]+)\)")
PAGE_PATH = re.compile(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?")


def prose(text: str) -> str:
    """Empties the code blocks, and keeps the line numbers."""
    return CODE_BLOCK.sub(lambda block: "\n" * block[0].count("\n"), text)


@cache
def anchors(page: Path) -> set[str]:
    """Names the headings as GitHub does, which numbers those that repeat."""
    names: set[str] = set()
    for heading in re.findall(r"^#+ (.+)$", prose(page.read_text()), re.MULTILINE):
        stem = re.sub(r"\]\(.*?\)|[^\w -]", "", heading.strip().lower()).replace(" ", "-")
        name, repeats = stem, 0
        while name in names:
            repeats += 1
            name = f"{stem}-{repeats}"
        names.add(name)
    return names


def mistake(reference: str, folder: Path, source: Path) -> str | None:
    path, _, anchor = reference.partition("#")
    target = folder / path if path else source
    if not target.exists():
        return f"{path} does not exist"
    if anchor and target.suffix == ".md" and anchor not in anchors(target.resolve()):
        return f"{reference} is not a heading"
    return None


def mistakes_in_file(source: Path) -> Iterator[str]:
    text = source.read_text(errors="replace")
    is_page = source.suffix == ".md"
    for number, line in enumerate((prose(text) if is_page else text).splitlines(), 1):
        references = [(link, source.parent) for link in LINK.findall(line) if is_page]
        references += [(path, Path()) for path in PAGE_PATH.findall(LINK.sub("", line))]
        for reference, folder in references:
            if problem := mistake(reference, folder, source):
                yield f"{source}:{number}: {problem}"


if __name__ == "__main__":
    sys.exit("\n".join(text for name in sys.argv[1:] for text in mistakes_in_file(Path(name)))
             or None)
