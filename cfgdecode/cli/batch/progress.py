"""Counts a batch's lines, for its progress bar and its summary."""

from __future__ import annotations

from collections.abc import Generator, Iterable

from cfgdecode.cli.batch.output_lines import Line
from cfgdecode.cli.terminal import report
from cfgdecode.errors import MAY_BE_MADE_UP


class Progress:
    def __init__(self, total: int) -> None:
        self.total, self.done, self.failed = total, 0, 0
        self._shortened, self._first_error = 0, ""

    def count(self, line: Line) -> None:
        self.done += 1
        self._shortened += line.is_shortened
        if line.error is not None:
            self.failed += 1
            self._first_error = (
                self._first_error or f"the first error is on line {self.done} of the output: {line.error}"
            )

    def shown(self, groups: Iterable[list[Line]], *, has_bar: bool) -> Generator[list[Line], None, None]:
        """Counts each group of lines once the caller is done with it."""
        from tqdm import tqdm

        # With disable=None, tqdm draws only on a terminal. Lines come in bursts, so the rate is that of the whole run.
        disable = None if has_bar else True
        with tqdm(total=self.total, initial=self.done, unit="line", smoothing=0, miniters=1, disable=disable) as bar:
            for lines in groups:
                yield lines
                for line in lines:
                    self.count(line)
                if self.failed:
                    bar.set_postfix_str(f"{self.failed:,} failed", refresh=False)
                bar.update(len(lines))

    def summarize(self) -> None:
        counts = f"{self.done:,} of {self.total:,} lines are written: {self.done - self.failed:,} with an output"
        report(f"{counts}, and {self.failed:,} with an error")
        if self._shortened:
            were = "output was" if self._shortened == 1 else "outputs were"
            report(
                f"warning: {self._shortened:,} {were} shortened to fit in the token limit. "
                f"Such an output is ended early, {MAY_BE_MADE_UP}"
            )
        if self.failed:
            report(f"{self._first_error:.600}")
