"""
Reads the code blocks of the manual, and turns a page into a script for tests/manual/follow.
docs/internals/testing.md describes the marks that a page may put before a block.

    python3 -m tests.manual.pages FACILITY FOLDER   saves the scripts of the pages that need it
"""
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.python_tests import ROOT

GUIDES = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md"))]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FOLLOW = ROOT / "tests/manual/follow"
ON_DOUBLE = "<!-- test on the cuda double -->"

COMMENT = re.compile(r"^ *<!-- *(.*?) *-->$", re.M)
MARK = re.compile(r"needs (gpu|systemd|containers|slurm|kubernetes)|file \S+|fails|not run: .+")
BLOCK = re.compile(r"^(?P<marks>(?: *<!--.*-->\n+)*)(?P<indent> *)```(?P<language>\w*)\n"
                   r"(?P<text>(?s:.*?))^(?P=indent)```$", re.M)


@dataclass
class Block:
    line: int  # of the first line of the text
    language: str
    text: str
    marks: list[str]

    def mark(self, start):
        """Returns the rest of the mark that starts with these words, or None."""
        return next((mark.removeprefix(start).strip() for mark in self.marks
                     if mark.startswith(start)), None)


def marks_in(text):
    return COMMENT.findall(text.replace(ON_DOUBLE, ""))


def blocks(page):
    text = page.read_text()
    return [Block(text.count("\n", 0, found.start("text")) + 1, found["language"],
                  re.sub(f"(?m)^{found['indent']}", "", found["text"]), marks_in(found["marks"]))
            for found in BLOCK.finditer(text)]


def mistakes(page):
    """Finds what would silently keep a block from being tested."""
    attached = [mark for block in blocks(page) for mark in block.marks]
    for mark in marks_in(BLOCK.sub("", page.read_text())):
        yield f"no block follows the mark '{mark}'"
    yield from (f"'{mark}' is not a mark" for mark in attached if not MARK.fullmatch(mark))
    for block in blocks(page):
        if block.language in ("", "bash", "shell", "console") and not block.marks:
            yield f"the block at line {block.line} must be sh if it has commands, or else text"


def steps(page, facility=None):
    """Returns the blocks to run or to save on a machine that has this facility, such as systemd."""
    found = [block for block in blocks(page)
             if (block.language == "sh" or block.mark("file")) and block.mark("not run") is None
             and block.mark("needs") in (None, facility)]
    # The double that stands for a GPU cannot run the later steps, which the CPU back end runs.
    while facility == "gpu" and found and not found[-1].mark("needs"):
        found.pop()
    return found


def pages_that_need(facility):
    return [page for page in GUIDES if any(block.mark("needs") for block in steps(page, facility))]


def script(page, facility=None):
    """Each command keeps its line number, so that the shell's messages point into the page."""
    text = """trap 'before_command "$BASH_COMMAND"' DEBUG\n"""
    for block in steps(page, facility):
        if path := block.mark("file"):
            opening, closing = f"save {shlex.quote(path)} <<'END_OF_BLOCK'", "END_OF_BLOCK"
        elif block.mark("fails") is not None:
            opening, closing = "trap - ERR; (stop_at_failures", "); require_failure $?"
        else:
            opening, closing = "", 'require_success $? "line $LINENO"'
        text += "\n" * (block.line - 2 - text.count("\n")) + f"{opening}\n{block.text}{closing}\n"
    # A reader would leave `top` with a key.
    return re.sub(r"gpuarbctl top\b(?!.*--count)", "gpuarbctl top --count 1", text)


def save_script(page, folder, facility=None):
    path = Path(folder, page.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(script(page, facility))
    return path


if __name__ == "__main__":
    for guide in pages_that_need(sys.argv[1]):
        save_script(guide, sys.argv[2], sys.argv[1])
