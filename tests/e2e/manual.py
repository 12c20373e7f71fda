"""The fenced blocks of the README and the manual. A block's tag says which test runs it."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("man/*.md"))]
GUIDE = "plaunch-guide.7.md"

# A test takes every block that has its tag, so a new block runs with no further step.
RUN_TAGS = {
    "sh",  # test_manual_examples.py: each line is a command of its own
    "session",  # test_manual_examples.py: commands for one shell, with no output shown
    "hostfile",  # test_manual_examples.py
    "json",  # test_manual_examples.py: has the keys and types that the program writes
    "console",  # test_manual_transcripts.py: commands for one shell, with all their output
    "sh install",  # test_manual_install.py
    "sh checkout",  # test_manual_install.py: scripts/test --fresh runs it
}
# These follow the words "as `NAME`:", and the page's transcripts use them under that name.
FILE_TAGS = {"c", "python", "text"}
NOT_EXAMPLES = {"diagram", "synopsis", "formula"}


@dataclass(frozen=True)
class Block:
    page: str
    heading: str
    tag: str
    text: str
    saved_as: str | None

    def __str__(self):
        return f"{self.page}: {self.heading}"

    @property
    def lines(self):
        return self.text.replace("\\\n", "").splitlines()


def read_blocks(page):
    heading = ""
    pieces = r"^#+ ([^\n]+)|(?:\bas\s`([^`\n]+)`:\n\n)?^```([^\n]*)\n(.*?)^```$"
    for match in re.finditer(pieces, page.read_text(), re.M | re.S):
        if match[1]:
            heading = match[1]
        else:
            yield Block(page.name, heading, match[3], match[4], match[2])


BLOCKS = [block for page in PAGES for block in read_blocks(page)]


def tagged(tag):
    return [block for block in BLOCKS if block.tag == tag]


def files_of(page):
    """What the page tells its reader to save, by name."""
    return {block.saved_as: block.text for block in BLOCKS if block.page == page and block.saved_as}
