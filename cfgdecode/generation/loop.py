"""The decoding loop, for every runtime.

Each forward pass is fed, for each sequence, the tokens that it has gained since the last pass, and a draft of what may
follow. The model is asked only where the masks leave a choice. Its choices are then taken one after another, up to the
first that differs from the draft, so a draft changes how many passes there are and never the text.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from cfgdecode.decoding.sequences import Sequence, Task
from cfgdecode.generation.writer import HelpersFor, Writer
from cfgdecode.runtimes.base import Backend, Session, Steps


def decode(backend: Backend, tasks: list[Task], rows: int, helpers_for: HelpersFor) -> Steps:
    """Writes each task's samples, up to `rows` tasks at a time."""
    samples = backend.settings.samples
    # Sorting puts prompts with a common start one after another, so that their common part is still cached.
    order = sorted(range(len(tasks)), key=lambda number: tasks[number].inputs.ids)
    sequences = (Sequence(tasks[number], (number, sample)) for number in order for sample in range(samples))
    return complete(backend, sequences, rows * samples, helpers_for)


def complete(backend: Backend, sequences: Iterator[Sequence], width: int, helpers_for: HelpersFor) -> Steps:
    """Writes the rest of each sequence, up to `width` at a time. `sequences` must not be empty."""
    waiting = next(sequences, None)
    assert waiting is not None
    session, active, most = backend.session(waiting.task.inputs), list[Writer](), width
    try:
        while waiting or active:
            while waiting and _has_room(session, active, waiting.task, most):
                active.append(Writer(waiting, backend, session, helpers_for(waiting)))
                waiting = next(sequences, None)
            for writer in active:
                yield from writer.write_known()
            if not any(writer.sequence.end for writer in active):
                asked = active[:most]
                try:
                    logits = session.forward([writer.feed(len(asked)) for writer in asked])
                    yield from _answer(backend, asked, logits)
                except Exception as error:
                    # The cause may be one prompt, or too little memory for them all. So fewer are tried together.
                    most = len(asked) // 2 or width
                    if len(asked) == 1:
                        asked[0].sequence.fail(error)
                        yield asked[0].sequence
                logits = None
            for writer in [each for each in active if each.sequence.end]:
                active.remove(writer)
                writer.close()
    finally:
        for writer in active:
            writer.close()


def _has_room(session: Session[Any], active: list[Writer], task: Task, most: int) -> bool:
    lengths = [*[len(writer.sequence.ids) for writer in active], len(task.inputs.ids)]
    return not active or (len(active) < most and session.has_room(lengths))


def _answer(backend: Backend, writers: list[Writer], logits: Any) -> Iterator[Sequence]:
    """Takes the model's choices. The masks are filled after the pass was started, so a device computes meanwhile."""
    asked = [writer.questions() for writer in writers]
    choose = backend.chooser(logits, [question for questions in asked for question in questions])
    first = 0
    for writer, questions in zip(writers, asked, strict=True):
        yield from writer.write_choices(map(choose, range(first, first + len(questions))))
        first += len(questions)
