"""Has a server write one output, checks all of it here, and asks again if a check fails."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from typing import Any

from cfgdecode import _core
from cfgdecode.errors import Attempt, OutputCutOff, OutputError
from cfgdecode.formats.reasoning import with_thinking
from cfgdecode.frontends.checks import CheckState, check_state
from cfgdecode.generation.judge import Failure, Judge
from cfgdecode.generation.results import Result, cut_off_error, value_of
from cfgdecode.generation.retries import NO_RETRIES, given_up
from cfgdecode.generation.server.quotes import QuoteWatcher
from cfgdecode.generation.server.requests import ServerOptions, ServerRequest
from cfgdecode.generation.server.retries import Retries, Way
from cfgdecode.grammar import byte_matcher, first_fault, is_sentence
from cfgdecode.runtimes.server.completions import Reply, RequestSpec

_RETRY_TEMPERATURE = 1.0
_TOKENS_AFTER_A_QUOTE = 3


class Writer:
    """Writes one output.

    `text` is the output so far. A stream may yield its first `safe` characters, and records in `released` how many it
    has yielded.
    """

    mask_seconds = 0.0

    def __init__(self, options: ServerOptions, request: ServerRequest, number: tuple[int, int]) -> None:
        """`number` is (prompt, sample)."""
        self._options, self._request, self._output, self._number = options, request, request.output, number
        self._grammar = None if self._output.is_free else self._output.grammar
        self.text, self.safe, self.released = "", 0, 0
        self.end: Result[Any] | Exception | None = None
        self._check_state, self._attempts = CheckState(options.context), list[Attempt]()
        is_judged = self._output.checks or (options.retries_validators and self._output.validation)
        self._judge = (
            Judge(self._output, self._check_state, validates=options.retries_validators) if is_judged else None
        )
        self.passes = self.length = 0  # `passes` counts the tokens of all attempts, and `length` those of the last.

    def steps(self, *, is_stream: bool) -> Generator[None, None, None]:
        """Yields when the text may have grown, between attempts, and once `end` is set."""
        try:
            yield from self._attempt_until_done(is_stream)
        except Exception as error:
            if isinstance(error, OutputError) and not error.attempts:
                error.attempts = self._attempts
            self.end = error
        yield

    def _attempt_until_done(self, is_stream: bool) -> Generator[None, None, None]:
        options, way = self._options, Way(self._output.prefix)
        retries = Retries(self._grammar, way.text) if self._grammar and self._judge else None
        while True:
            reply, failure = yield from self._attempt(way, is_stream)
            self.length = reply.new_tokens or len(reply.tokens)
            self.passes += self.length
            if isinstance(failure, Way):
                way = failure
                continue
            if failure is None or retries is None or self._judge is None:
                self.end = self._result(way, reply)
                return
            self._attempts.append(Attempt(self.text, str(failure.fault.error)))
            if len(self._attempts) > options.retries:
                why = "a higher number of retries may find one" if options.retries else NO_RETRIES
                raise given_up(self._attempts, why) from failure.fault.error
            tokens = reply.tokens if way.text or not self._request.lead else _after(self._request.lead, reply)
            way = retries.next_way(way, self.text, tokens, failure, self._good_length(failure), self.released)
            self._judge.note(self.text, failure.fault)
            self._judge.restart()
            self.safe = self.released
            yield

    def _attempt(self, way: Way, is_stream: bool) -> Generator[None, None, tuple[Reply, Failure | Way | None]]:
        """One request.

        It returns a `Way` if a quotation mark must be escaped, which is no failure and costs no retry.
        """
        quotes = self._quote_watcher(way)
        matcher, matched = self._grammar and byte_matcher(self._grammar), 0
        # A chat's reply may have been split by the server's parser, or may not go on from the text that it was given.
        is_exact = self._request.spec.inputs.chat_fields is None or not (way.text or self._request.lead)
        written = ""
        with closing(self._options.server.complete(self._spec(way), is_stream=is_stream)) as replies:
            for reply in replies:
                if reply.finish_reason:
                    break
                # The limit may turn out to have cut the last character.
                before, written = written, reply.text.rstrip("\ufffd")
                if not is_exact or reply.reasoning or written == before:
                    yield
                    continue
                self.text = self._joined(way, written)
                data = list(self.text[matched:].encode(errors="surrogatepass"))
                if matcher and matcher.count_acceptable(data) < len(data):
                    raise self._not_enforced()
                if matcher:
                    matcher.accept_tokens(data)
                if mended := quotes and quotes.mended(self.text):
                    return reply, way._replace(text=mended)
                matched = self.safe = len(self.text)
                if self._judge:
                    failure, self.safe = self._judge.while_written(self.text), self._judge.settled
                    if failure:
                        return reply, failure
                yield
        self.text = self._whole_text(way, reply)
        if self._grammar is not None and first_fault(self._grammar, self.text):
            raise self._not_enforced()
        if mended := quotes and quotes.mended(self.text):
            return reply, way._replace(text=mended)
        return reply, self._failure_at_end(reply)

    def _quote_watcher(self, way: Way) -> QuoteWatcher | None:
        spec = self._request.spec
        if self._grammar is None or spec.inputs.chat_fields is not None:
            return None

        def wanted_after(text: str) -> str:
            context, limit = self._options.context_length(), _TOKENS_AFTER_A_QUOTE
            if context and self._prompt_length(text) + limit > context:
                return ""
            greedy = spec.settings._replace(temperature=0, stop_strings=())
            free = spec._replace(grammar=None, after=self._request.lead + text, max_tokens=limit, settings=greedy)
            return list(self._options.server.complete(free, is_stream=False))[-1].text

        return QuoteWatcher(self._grammar, way.text, self._request.prompt_text, wanted_after)

    def _spec(self, way: Way) -> RequestSpec:
        spec, number = self._request.spec, len(self._attempts)
        seed, settings = spec.seed, spec.settings
        if way.is_sampled:
            settings = settings._replace(temperature=max(settings.temperature, _RETRY_TEMPERATURE))
            seed = 0 if seed is None and not spec.settings.temperature else seed  # A greedy call stays repeatable.
        if seed is not None:
            seed += (self._number[0] << 20) + (self._number[1] << 44) + (number << 54)
        after, limit = self._request.lead + way.text if way.text else "", spec.max_tokens
        context = self._options.context_length()
        if after and limit and spec.inputs.ids:
            # What is kept of earlier tries counts towards the limit, and the caller's prefix does not.
            most = self._prompt_length(self._output.prefix) + limit
            limit = max(min(most, context or most) - self._prompt_length(way.text), 1)
        wants_alternatives = self._judge is not None and number < self._options.retries
        return spec._replace(
            after=after, max_tokens=limit, settings=settings, seed=seed, wants_alternatives=wants_alternatives
        )

    def _prompt_length(self, start: str) -> int:
        """The number of tokens in the prompt together with `start`, the start of the output."""
        ids = self._request.spec.inputs.ids
        return len(self._options.server.formatter.with_text(ids, self._request.lead + start) if start else ids)

    def _joined(self, way: Way, written: str) -> str:
        lead = self._request.lead
        return way.text + written if way.text else "" if lead.startswith(written) else written.removeprefix(lead)

    def _whole_text(self, way: Way, reply: Reply) -> str:
        """The output's text.

        A chat's reply can be put together in a few ways, and one that is a sentence is preferred.
        """
        texts = [self._joined(way, reply.text)]
        if self._request.spec.inputs.chat_fields is not None and self._grammar is not None:
            if reply.reasoning and self._output.thinking:
                texts.insert(0, way.text + with_thinking(self._output.thinking, reply.reasoning, reply.text))
            if reply.reasoning and not reply.text and not self._output.thinking and reply.finish_reason == "stop":
                texts = [self._joined(way, reply.reasoning)]  # The server's parser took the answer for thinking.
            elif reply.text and first_fault(self._grammar, texts[-1]):
                texts.append(reply.text)  # The server ignored the start that it was given.
            elif reply.reasoning and not reply.text and self._output.thinking:
                texts.append(self._joined(way, reply.reasoning))
            kept = max(self._output.prefix, self.text[: self.released], key=len)
            texts = [each for each in texts if each.startswith(kept) and is_sentence(self._grammar, each)] or texts
        return texts[0]

    def _failure_at_end(self, reply: Reply) -> Failure | None:
        if (judge := self._judge) is None:
            self.safe = len(self.text)
            return None
        if self._is_whole(reply):
            return judge.at_end(self.text)
        return judge.when_cut_off(self.text) if self._options.retries and reply.finish_reason == "length" else None

    def _is_whole(self, reply: Reply) -> bool:
        """Whether the reply is finished. At the limit, a sentence may yet be wrong, as 98 is for 98765."""
        if self._grammar is None or not is_sentence(self._grammar, self.text):
            return self._grammar is None and reply.finish_reason == "stop"
        return reply.finish_reason == "stop" or self._request.spec.steers or self._can_only_end()

    def _can_only_end(self) -> bool:
        assert self._grammar is not None
        matcher = byte_matcher(self._grammar)
        matcher.accept_tokens(list(self.text.encode()))
        return _core.look_ahead(matcher, b"") == (b"", b"", True)

    def _good_length(self, failure: Failure) -> int:
        """How much of the text a stream would have given before the fault."""
        assert self._judge is not None
        self._judge.restart()
        self._judge.while_written(self.text[: max((failure.fault.end or len(self.text)) - 1, 0)])
        return self._judge.settled

    def _result(self, way: Way, reply: Reply) -> Result[Any]:
        options, request, is_cut = self._options, self._request, reply.finish_reason == "length"
        if not self._is_whole(reply) and (self._grammar is not None or options.on_limit == "raise"):
            if self.text.endswith(options.settings.stop_strings):
                raise OutputCutOff("a stop string ended generation before the output was complete", self.text)
            raise cut_off_error(request, self.text, options) if is_cut else self._not_enforced()
        is_shortened = is_cut and (self._grammar is None or request.spec.steers)
        with check_state(self._check_state):
            value = value_of(request, self.text, options, was_shortened=is_shortened)
        self.safe = len(self.text)
        prompt_tokens, kept_tokens = reply.prompt_tokens, 0
        if way.text and (ids := request.spec.inputs.ids):  # The server counts the start of the output as prompt.
            prompt_tokens = len(ids)
            kept_tokens = max(self._prompt_length(way.text) - self._prompt_length(self._output.prefix), 0)
        return Result(
            value=value,
            text=self.text,
            prompt_tokens=prompt_tokens,
            cached_tokens=min(reply.cached_tokens, prompt_tokens),
            new_tokens=kept_tokens + reply.new_tokens,
            passes=self.passes,
            shortened=is_shortened,
            attempts=len(self._attempts) + 1,
        )

    def _not_enforced(self) -> OutputError:
        assert self._grammar is not None
        place = first_fault(self._grammar, self.text)
        how = f"It goes wrong at {place}" if place else "It has ended too soon."
        message = "the server's reply does not follow the grammar. Is the server running cfgdecode?"
        return OutputError(f"{message} {how}", self.text)


def _after(lead: str, reply: Reply) -> list[Any]:
    """The tokens of the reply that follow `lead`."""
    length = 0
    for index, token in enumerate(reply.tokens):
        if length == len(lead):
            return reply.tokens[index:]
        length += len(token.text)
    return []
