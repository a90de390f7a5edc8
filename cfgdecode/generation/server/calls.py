"""A call, a batch and `classify` on a server."""

from __future__ import annotations

import contextvars
from collections.abc import Generator
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any

from cfgdecode.chat.prompts import Prompt
from cfgdecode.errors import ArgumentError, ServerError
from cfgdecode.generation.batches import check_output_types, progress_bar
from cfgdecode.generation.outputs import Output
from cfgdecode.generation.results import Result, outcome_of, values_or_raise, warn_of_shortening
from cfgdecode.generation.server.requests import ServerOptions, ServerRequest, as_sent, plan_request
from cfgdecode.generation.server.writer import Writer


class ServerCall:
    """A call on a server, for the prompt at `index`. It has the methods of a `Call`."""

    def __init__(self, options: ServerOptions, prompt: Prompt, output: Output, index: int = 0) -> None:
        self.options, self.requests = options, {index: plan_request(options, prompt, output)}
        samples = range(options.settings.samples)
        self._writers = [Writer(options, self.requests[index], (index, each)) for each in samples]

    def steps(self, *, is_stream: bool = False) -> Generator[Writer, None, None]:
        for writer in self._writers:
            with closing(writer.steps(is_stream=is_stream)) as steps:
                yield from (writer for _ in steps)

    def drop_stale_cache(self) -> None:
        """Does nothing, since the server keeps its own cache."""

    def release(self, writer: Writer) -> str:
        writer.released = max(writer.released, writer.safe)
        return writer.text[: writer.released]

    def run(self) -> None:
        for _ in self.steps():
            pass

    def outcome(self, index: int, *, as_result: bool) -> Any:
        verdicts = [each.end for each in self._writers if each.end]
        return outcome_of(verdicts, as_result=as_result, is_one=self.options.follows_one_sequence)

    def only_outcome(self, *, as_result: bool = False) -> Any:
        if self.was_shortened():
            warn_of_shortening(self.requests, self.options, is_batch=False)
        return self.outcome(0, as_result=as_result)

    def was_shortened(self) -> bool:
        return any(isinstance(each.end, Result) and each.end.shortened for each in self._writers)


def run_batch(
    options: ServerOptions, prompts: list[Prompt], output_type: Any, *, rows: int, progress: bool, results: bool
) -> list[Any]:
    """Up to `rows` requests are under way at a time."""
    is_shared, shared = check_output_types(prompts, output_type), None
    with suppress(ServerError):  # If the server fails here, each prompt tries by itself, and fails alone.
        if is_shared and prompts and (shared := options.output(output_type)).grammar and not shared.is_free:
            # An error that every prompt would have is raised here, and not reported for each prompt.
            as_sent(shared.answer or shared.grammar)
    outcomes, shortened = list[Any]([None] * len(prompts)), dict[int, ServerRequest]()

    waiting, done, has_left = SimpleQueue[int](), SimpleQueue[BaseException | None](), Event()

    def work(index: int) -> BaseException | None:
        """Runs one prompt. Returns an exception that must end the whole batch, such as a validator's SystemExit."""
        try:
            output = shared or options.output(output_type if is_shared else output_type[index])
            call = ServerCall(options, prompts[index], output, index)
            if any(has_left.is_set() for _ in call.steps()):
                return None
            if call.was_shortened():
                shortened.update(call.requests)
            outcomes[index] = call.outcome(index, as_result=results)
        except Exception as error:
            outcomes[index] = error
        except BaseException as error:
            return error
        return None

    def serve() -> None:
        with suppress(Empty):
            while not has_left.is_set():
                done.put(contextvars.copy_context().run(work, waiting.get_nowait()))

    for index in range(len(prompts)):
        waiting.put(index)
    try:
        for _ in range(min(rows, len(prompts))):
            # A request cannot be interrupted, and only a daemon thread lets Ctrl-C end the process meanwhile.
            Thread(target=contextvars.copy_context().run, args=[serve], name="cfgdecode", daemon=True).start()
        with progress_bar(len(prompts), is_wanted=progress) as bar:
            for _ in prompts:
                if (fatal := done.get()) is not None:
                    raise fatal
                bar.update()
    finally:
        has_left.set()
    if shortened:
        warn_of_shortening(dict(sorted(shortened.items())), options, is_batch=True)
    return values_or_raise(outcomes, "prompt")


def label_scores(options: ServerOptions, prompt: Prompt, labels: list[str]) -> list[float]:
    """The logarithm of the probability of each label, and of the end of the turn after it."""
    request, formatter = plan_request(options, prompt, options.output(str)), options.server.formatter
    _, text = options.model_format.thinking_and_text()
    if not request.spec.inputs.ids or not options.uses_template or not "".join(text.ending).strip():
        raise ArgumentError(
            "on a server, classify needs its /tokenize, a chat of text, and a template that marks the end of a turn"
        )
    ids = formatter.with_text(request.spec.inputs.ids, request.lead)
    end = next(each for each in text.ending if each.strip())
    whole = [formatter.with_text(ids, label + end) for label in labels]
    # A label's first token may take in the whitespace that the prompt ends with.
    start = min(next(x for x, token in enumerate([*ids, None]) if each[x] != token) for each in whole)
    return options.server.log_probabilities(whole, start)
