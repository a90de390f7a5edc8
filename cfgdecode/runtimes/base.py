"""The interface between the decoding loop and a runtime. `cfgdecode.generation` uses nothing else of a runtime."""

from __future__ import annotations

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from typing import Any

import numpy as np

from cfgdecode.chat.prompts import Formatter
from cfgdecode.decoding.sequences import Inputs, Sequence, Task
from cfgdecode.errors import ArgumentError
from cfgdecode.runtimes.sampling import Choice, Question, Sampler
from cfgdecode.runtimes.sessions import Feed, Row, Session
from cfgdecode.runtimes.settings import COMMON, read_settings
from cfgdecode.vocabulary import Vocabulary, tokens_of

__all__ = ["Backend", "Choice", "Feed", "Question", "Row", "Runtime", "Session", "Steps"]

# Yields a sequence after each of its tokens, and when it ends without one. Closing it stops the model.
Steps = Generator[Sequence, None, None]


class Runtime(ABC):
    """A model and its tokenizer. It lives as long as its `Generator`, and so does the cache in its session."""

    name: str
    model: Any
    tokenizer: Any
    formatter: Formatter
    more_context = ""  # A sentence for errors, on how to get a longer context.

    @abstractmethod
    def vocabulary(self) -> Vocabulary:
        """The vocabulary. It is no wider than the logits, and its stop ids are all the tokens that end a turn."""

    @abstractmethod
    def context_length(self) -> int | None:
        """The most tokens that the model was made for, if that is known."""

    @abstractmethod
    def session(self) -> Session[Any]:
        """The session for a call that begins now. It holds nothing that a change to the model has made stale."""

    @abstractmethod
    def clear_cache(self) -> None: ...

    def drop_stale_cache(self) -> None:
        """Drops the cache if the model has changed since its session was made, as it may later change back."""
        return None

    def can_pass_context(self) -> bool:
        """Whether an output can go on past the context without a crash, if the caller asks for that."""
        return False

    def backend(self, keywords: Mapping[str, Any], seed: int | None, *, explains: bool) -> Backend:
        for name, value in keywords.items():
            if name not in (*COMMON, "max_new_tokens") and value is not None and (name, value) != ("num_beams", 1):
                raise ArgumentError(f"the {self.name} runtime has no keyword {name}; it takes {', '.join(COMMON)}")
        return Backend(self, keywords, seed, explains=explains)


class Backend:
    """A runtime under the keywords of one call. This class serves for logits that NumPy can read."""

    uses_beams = uses_assistant = False
    can_go_back = True  # Whether our loop can take over a sequence that has failed in the runtime's own loop.
    shows_every_step = False  # Whether the caller's own code wants the model's scores for forced tokens too.

    def __init__(self, runtime: Runtime, keywords: Mapping[str, Any], seed: int | None, *, explains: bool) -> None:
        self.runtime, self.keywords, self.seed = runtime, keywords, seed
        self.settings = read_settings(keywords, self.setting)
        self.sampler = Sampler(self.settings, self.random_seed() if seed is None else seed, explains=explains)
        self.vocabulary, chosen = runtime.vocabulary(), keywords.get("eos_token_id")
        self.stop_ids = self.vocabulary.eos_token_ids if chosen is None else tokens_of(self.vocabulary).stop_ids(chosen)

    def setting(self, name: str) -> Any:
        """The value of a keyword, or else the model's own default, or else None."""
        return self.keywords.get(name)

    def random_seed(self) -> int:
        return secrets.randbits(64)

    def begin(self, inputs: Inputs) -> Inputs:
        """The prompt, with any tokens that the model's output always begins with."""
        return inputs

    def session(self, inputs: Inputs) -> Session[Any]:
        return self.runtime.session()

    def own_loop(self, tasks: list[Task], rows: int, *, is_stream: bool) -> Steps | None:
        """The steps of the runtime's own loop, `rows` prompts at a time. None if our loop can drive the model."""
        return None

    def chooser(self, logits: Any, questions: list[Question]) -> Callable[[int], Choice]:
        """A function that answers a question, given its index. The loop skips the questions after a wrong draft."""
        rows = logits if isinstance(logits, np.ndarray) else np.array(logits, dtype=np.float32)

        def choose(index: int) -> Choice:
            self.sampler.penalize(rows[index], questions[index])
            return self.sampler.choose(rows[index], questions[index])

        return choose

    def log_probabilities(self, logits: Any, tokens: list[list[int]]) -> list[list[float]]:
        """For each row of the logits, the log probabilities of that row's `tokens`."""
        found = []
        for row, own in zip(np.asarray(logits, dtype=np.float32), tokens, strict=True):
            shifted = row - row.max()
            found.append((shifted[own] - np.log(np.exp(shifted).sum())).tolist())
        return found

    def stops(self, sequence: Sequence) -> bool:
        """Whether a stopping criterion of the caller's ends the sequence after its last token."""
        return False
