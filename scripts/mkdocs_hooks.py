"""Lets the manual's Markdown, which is written to be read in the repository, also build as a site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

EXAMPLES = Path(__file__).parents[1] / "examples"


def on_files(files, config):
    """Adds a page for each program in examples/, since a site cannot link to a file outside docs/."""
    for path in sorted(EXAMPLES.glob("*.py")):
        page = f"# {path.name}\n\n````python\n{path.read_text('utf-8')}````\n"
        files.append(File.generated(config, f"examples/{path.stem}.md", content=page))
    return files


def on_page_markdown(markdown, **_):
    markdown = re.sub(r"\]\(\.\./(examples/\w+)\.py\)", r"](\1.md)", markdown)
    return re.sub(r"(?m)^\|.*", lambda row: _unescape_bars(row[0]), markdown)


def _unescape_bars(row):
    """In a table, GitHub needs a backslash before a bar even in code. MkDocs would show that backslash."""
    return re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), row)
