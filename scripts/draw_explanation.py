"""Draws docs/explanation.svg: what `Generator.explain` prints for a sum that a small model gets wrong."""

import html
import textwrap
from pathlib import Path

from cfgdecode import Generator
from cfgdecode.generation.explanation import COLOURS, Cell, lines_of

COLUMNS, CHARACTER_WIDTH, LINE_HEIGHT, MARGIN = 84, 7.9, 18, 14


def drawn(cell: Cell) -> str:
    text, tone = cell
    return f'<tspan fill="{COLOURS[tone]}">{html.escape(text)}</tspan>' if tone else html.escape(text)


def main() -> None:
    generate = Generator.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    lines: list[list[Cell]] = []
    for line in lines_of(generate.explain("What is 12 + 30?", int)):
        is_long_note = len(line) == 1 and len(line[0][0]) > COLUMNS
        lines += [[(part, None)] for part in textwrap.wrap(line[0][0], COLUMNS)] if is_long_note else [line]
    width, height = round(COLUMNS * CHARACTER_WIDTH) + 2 * MARGIN, len(lines) * LINE_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="monospace" '
        'font-size="13" fill="#222">',
        f'<rect width="{width}" height="{height}" rx="6" fill="#f6f8fa"/>',
    ]
    for number, line in enumerate(lines, 1):
        place = f'x="{MARGIN}" y="{MARGIN - 4 + number * LINE_HEIGHT}"'
        parts.append(f'<text {place} xml:space="preserve">{"".join(map(drawn, line))}</text>')
    (Path(__file__).parents[1] / "docs/explanation.svg").write_text("\n".join([*parts, "</svg>\n"]), "utf-8")


if __name__ == "__main__":
    main()
