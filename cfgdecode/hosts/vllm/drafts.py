"""The grammar's drafts for the requests of one vLLM worker. It imports nothing of vLLM's.

A worker cannot reach the scheduler's matchers, so it compiles each grammar again and follows each output itself. The
scheduler checks every draft against the real masks, so whatever goes wrong here costs only steps.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from cfgdecode.decoding.cursor import Constraint, Cursor
from cfgdecode.decoding.drafts.drafter import Drafter
from cfgdecode.decoding.drafts.memory import Memory
from cfgdecode.decoding.prefixes import prefix_ids
from cfgdecode.errors import CfgdecodeError
from cfgdecode.formats.transport import is_from_a_generator
from cfgdecode.hosts.serving.service import Service
from cfgdecode.limits import OtherDefaults
from cfgdecode.vocabulary import tokens_of

_logger = logging.getLogger("vllm.cfgdecode")  # Only loggers under "vllm" reach its log.
_COMPILING_THREADS = 4  # So that one costly grammar does not keep the others waiting.
# A draft asks the matcher up to a hundred questions, so each gets a hundredth of the work that a server allows a mask.
_WORK_PER_QUESTION = 100_000


class DraftService:
    """Compiles grammars in other threads, so that the worker's steps never wait for them.

    `thinking_end` are the tokens after which a grammar begins, if the model may think first.
    """

    def __init__(self, service: Service, thinking_end: Sequence[int] = ()) -> None:
        self._service, self._thinking_end = service, list(thinking_end)
        self._limits = OtherDefaults(work_per_step=_WORK_PER_QUESTION)
        self._pool = ThreadPoolExecutor(_COMPILING_THREADS, thread_name_prefix="cfgdecode-drafts")

    def drafter(
        self, name: str, kind: str, source: str, whitespace: str, prompt_ids: Sequence[int], after: str = ""
    ) -> RequestDrafter:
        """The drafter for one request. The output goes on from the text `after`, which is in the prompt."""
        start = self._pool.submit(self._service.settings.limits.call, self._start, kind, source, whitespace, after)
        # Such a grammar includes any thinking.
        thinking_end = [] if is_from_a_generator(source) else self._thinking_end
        return RequestDrafter(name, start, prompt_ids, thinking_end, self._limits)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _start(self, kind: str, source: str, whitespace: str, after: str) -> Cursor:
        """A cursor with no budget or canonical masks, so that it can follow whatever the scheduler allowed."""
        grammar, vocabulary = self._service.grammars.get(kind, source, whitespace), self._service.vocabulary
        cursor = Cursor(Constraint(grammar, vocabulary, vocabulary.eos_token_ids, None, continues_prompt=True))
        if after:
            cursor.move_to(list(prefix_ids(after, cursor.constraint)))
        return cursor


class RequestDrafter:
    """Drafts from one request's grammar, prompt and output. It has its own memory, with no other request's text."""

    def __init__(
        self,
        name: str,
        start: Future[Cursor],
        prompt_ids: Sequence[int],
        thinking_end: list[int],
        limits: OtherDefaults,
    ) -> None:
        self.start = start  # The cursor at the start of the answer, once the grammar has compiled.
        self.length = len(prompt_ids)  # The tokens of the prompt and the output so far.
        self._name, self._prompt_ids, self._thinking_end, self._limits = name, prompt_ids, thinking_end, limits
        self._answer: list[int] = []  # The output, without any thinking that has ended.
        self._followers: tuple[Cursor, Drafter] | None = None
        self._has_failed = False

    def extend(self, tokens: Sequence[int]) -> None:
        self.length += len(tokens)
        for token in tokens:
            self._answer.append(token)
            if self._thinking_end and self._answer[-len(self._thinking_end) :] == self._thinking_end:
                self._answer, self._followers, self._thinking_end = [], None, []

    def draft(self) -> list[int]:
        """The next draft.

        It is empty while the grammar compiles or the model thinks, and after a failure. It never raises.
        """
        if self._has_failed or not self.start.done():
            return []
        try:
            return self._limits.call(self._draft, self.start.result())
        except Exception as error:
            self._has_failed, trace = True, None if isinstance(error, CfgdecodeError) else error
            _logger.warning("cfgdecode drafts no more for the request %s: %s", self._name, error, exc_info=trace)
            return []

    def _draft(self, start: Cursor) -> list[int]:
        if self._followers is None:
            names = tokens_of(start.constraint.vocabulary).names
            self._followers = start.fork(), Drafter(Memory(), names, self._prompt_ids)
        cursor, drafter = self._followers
        for token in self._answer[len(cursor.ids) - len(start.ids) :]:
            cursor.append(token)
        if cursor.is_off_grammar or cursor.has_stopped:
            return []
        drafter.read(cursor.ids)
        return drafter.draft(cursor.matcher).tokens
