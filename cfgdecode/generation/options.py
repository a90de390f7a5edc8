"""Checks and holds the options of one call."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

from cfgdecode.arguments import at_least_one, checked_flag, whole_number
from cfgdecode.chat.messages import Chat
from cfgdecode.chat.prompts import ChatTemplate, Formatter, Prompter
from cfgdecode.chat.turns.binding import ModelFormat, names_of
from cfgdecode.errors import ArgumentError
from cfgdecode.formats.reasoning import Reasoning
from cfgdecode.formats.tools import Tools, turn_of
from cfgdecode.generation.outputs import Output
from cfgdecode.grammar import first_fault
from cfgdecode.runtimes.base import Runtime

OnLimit = Literal["warn", "raise"]

DEFAULT_MAX_NEW_TOKENS = 4096
DEFAULT_RETRIES = 8


class CallOptions(ABC):
    """The options that do not depend on where the model runs. The parameters are those of a call of `Generator`."""

    more_context = ""  # A sentence for errors, on how to get a longer context.

    def __init__(
        self,
        formatter: Formatter,
        max_new_tokens: int | None = None,
        on_limit: OnLimit | None = None,
        seed: int | None = None,
        chat_template: ChatTemplate = True,
        return_reasoning: bool = False,
        draft: bool = True,
        canonical: bool = True,
        prefix: str = "",
        describe: bool = True,
        retries: int | None = None,
        context: Any = None,
    ) -> None:
        if on_limit not in (None, "warn", "raise"):
            raise ArgumentError(f'on_limit must be "warn" or "raise"; got {on_limit!r}')
        if seed is not None and whole_number(seed, "seed") and seed >= 2**64:
            raise ArgumentError(f"seed must be below 2**64; got {seed}")
        self.on_limit, self.seed = on_limit, None if seed is None else int(seed)
        self.draft, self.canonical = checked_flag(draft, "draft"), checked_flag(canonical, "canonical")
        self.prompter = Prompter(formatter, chat_template)
        self.uses_template = formatter.has_template and chat_template is not False
        self.model_format = ModelFormat(self.prompter, frozenset())
        self.set_limit(max_new_tokens)
        self.retries = DEFAULT_RETRIES if retries is None else whole_number(retries, "retries")
        # A retry can invent a value that passes, so validators send the model back only if the caller asks for it.
        self.retries_validators, self.context = retries is not None and self.retries > 0, context
        self._of_output = return_reasoning, prefix, describe

    @abstractmethod
    def context_length(self) -> int | None: ...

    def set_limit(self, limit: int | None) -> None:
        self.has_own_limit = limit is not None
        self.max_new_tokens = DEFAULT_MAX_NEW_TOKENS if limit is None else at_least_one(limit, "max_new_tokens")

    def sample_of(self, chat: Chat) -> Chat:
        """The chat to render when testing whether the template shows tools and a system message."""
        return chat

    def output(self, output_type: Any) -> Output:
        if isinstance(output_type, Reasoning):
            return Output.of(self.model_format.reasoning(output_type), *self._of_output)
        if not isinstance(output_type, Tools):
            return Output.of(output_type, *self._of_output)
        output = Output.of(tools := self.model_format.tools(output_type), *self._of_output)
        # A prefix that begins the calls or the typed answer leaves no place for thinking. Any other may begin a
        # thought.
        without_words = tools if turn_of(tools).policy.required else turn_of(tools).only_calls
        if output.prefix and first_fault(without_words, output.prefix) is None:
            return output
        return output._replace(thinking=self.model_format.thinking_before(tools))


class Options(CallOptions):
    """The options for a model in this process. The `keywords` go to its runtime."""

    def __init__(
        self, runtime: Runtime, keywords: Mapping[str, Any], *ours: Any, explains: bool = False, **named: Any
    ) -> None:
        super().__init__(runtime.formatter, *ours, **named)
        self.runtime, self.more_context = runtime, runtime.more_context
        self.backend = runtime.backend(keywords, self.seed, explains=explains)
        self.model_format = ModelFormat(self.prompter, names_of(self.backend.stop_ids, self.backend.vocabulary))
        if not self.has_own_limit:  # A `generation_config` may have brought one.
            self.set_limit(self.backend.keywords.get("max_new_tokens"))

    @property
    def follows_one_sequence(self) -> bool:
        return not self.backend.uses_beams and self.backend.settings.samples == 1

    def context_length(self) -> int | None:
        return self.runtime.context_length()
