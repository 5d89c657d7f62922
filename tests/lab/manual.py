"""The README and docs/, so that tests can run what those show."""

import re
import textwrap

from lab.base import ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(page, language):
    found = re.findall(r"^( *)```(\w*)\n(.*?)^\1```", PAGES[page].read_text(), re.M | re.S)
    return [textwrap.dedent(text) for _, kind, text in found if kind == language]


def shown(page, part, language="sh"):
    """The one block of the page that holds `part`. test_manual.py looks for such a call for each block."""
    (text,) = (text for text in blocks(page, language) if part in text)
    # These build and test ebb, and so are under way already.
    return re.sub(r"^\./dev .*\n", "", text, flags=re.M)
