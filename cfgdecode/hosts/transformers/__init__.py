"""A logits processor for transformers' `generate` and `pipeline`."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from cfgdecode.arguments import one_or_many, whole_number
from cfgdecode.decoding.cursor import Constraint, Cursor
from cfgdecode.errors import MAY_BE_MADE_UP, ArgumentError, ArgumentTypeError, BudgetWarning, warn
from cfgdecode.extras import needs_extra
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.transformers.call_stack import Generate, running_generate, running_pipeline
from cfgdecode.vocabulary import Vocabulary, tokens_of

with needs_extra("transformers", "LogitsProcessor"):
    import torch
    import transformers

    from cfgdecode.hosts.transformers.batch_masker import BatchMasker, other_tokenizer

__all__ = ["LogitsProcessor"]


class LogitsProcessor(transformers.LogitsProcessor):
    """Lets `generate` write only sentences of `grammar`.

    With `max_new_tokens`, every output is complete within that many tokens, or within `generate`'s limit if lower.
    `eos_token_ids` replaces the tokenizer's end-of-sequence id and the special tokens that `generate` stops at.
    `prompt_length` is the column of `input_ids` where the output starts; by default, where the call starts.
    `continues_prompt` says whether the output will be decoded after its prompt; by default, only if a `pipeline` does.
    `canonical` is that of a `Matcher`.
    """

    supports_continuous_batching = False

    def __init__(
        self,
        grammar: Grammar,
        tokenizer: Any,
        *,
        max_new_tokens: int | None = None,
        eos_token_ids: int | Iterable[int] | None = None,
        prompt_length: int | None = None,
        continues_prompt: bool | None = None,
        canonical: bool = True,
    ) -> None:
        if not isinstance(grammar, Grammar):
            raise ArgumentTypeError(
                f"grammar must be a Grammar, such as Grammar.from_type(T); got {type(grammar).__name__}"
            )
        if max_new_tokens is not None:
            max_new_tokens = whole_number(max_new_tokens, "max_new_tokens")
        vocabulary = Vocabulary.from_transformers(tokenizer, eos_token_ids=eos_token_ids)
        self._constraint = Constraint(
            grammar,
            vocabulary,
            vocabulary.eos_token_ids,
            max_new_tokens,
            canonical=canonical,
            continues_prompt=bool(continues_prompt),
        )
        self._adopts_stop_ids = eos_token_ids is None
        self._looks_for_pipeline = continues_prompt is None and tokens_of(vocabulary).table.drops_first_space
        self._prompt_length = None if prompt_length is None else whole_number(prompt_length, "prompt_length")
        self._calls: dict[int, _Call] = {}  # Keyed by `id(mark)` for each `generate` that is running.
        self._own_loop: _Call | None = None

    def reset(self) -> None:
        """In a decoding loop of your own, makes the processor take whatever comes next as a new prompt."""
        self._own_loop = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        _check(input_ids, scores)
        rows, generate = input_ids.tolist(), running_generate()
        if generate is None:
            return self._call_of_own_loop(rows, scores.shape[1]).mask(rows, scores)
        call = self._calls.get(id(generate.mark))
        if call is None:
            call = self._calls[id(generate.mark)] = self._new_call(generate, input_ids.shape[1], scores.shape[1])
            weakref.finalize(generate.mark, self._calls.pop, id(generate.mark), None)
        masked = call.mask(rows, scores)
        call.warn_of_invalid_output(generate, input_ids.shape[1], masked)
        return masked

    def _call_of_own_loop(self, rows: list[list[int]], width: int) -> _Call:
        call, length = self._own_loop, len(rows[0])
        if call is not None and call.width != width:
            raise other_tokenizer(call.width, width)
        start = length if self._prompt_length is None else self._prompt_length
        if call is None or not (call.is_continued_by(rows) if self._prompt_length is None else length > start):
            constraint = self._constraint.changed(continues_prompt=self._continues_prompt())
            call = self._own_loop = _Call(constraint, start, width)
        call.previous = rows
        return call

    def _new_call(self, generate: Generate, length: int, width: int) -> _Call:
        config, constraint = generate.config, self._constraint
        tokens = tokens_of(constraint.vocabulary).texts
        special_ends = _special_among(config.eos_token_id, tokens) if self._adopts_stop_ids else []
        start = self._prompt_length
        if start is None:
            start = 2 if length == 1 and _special_among(config.forced_bos_token_id, tokens) else length
        if start >= config.max_length:
            raise ArgumentError(
                f"the output would start at column {start}, but generate stops at {config.max_length} columns: "
                "lower prompt_length, or raise generate's max_new_tokens"
            )
        constraint = constraint.changed(
            stop_ids=tuple(dict.fromkeys([*constraint.stop_ids, *special_ends])),
            max_tokens=constraint.max_tokens and min(constraint.max_tokens, config.max_length - start),
            continues_prompt=self._continues_prompt(),
        )
        for each in _known_ids(config.eos_token_id, tokens):
            if tokens[each] and each not in constraint.stop_ids:
                _warn_of_invalid_output(
                    f"generate stops at the token {each}, which is text to the grammar; "
                    "give the LogitsProcessor the same ids, as eos_token_ids"
                )
        return _Call(constraint, start, width, bans_are_finite=bool(config.remove_invalid_values))

    def _continues_prompt(self) -> bool:
        pipeline = running_pipeline() if self._looks_for_pipeline else None
        return self._constraint.continues_prompt if pipeline is None else _keeps_first_space(pipeline)


class _Call:
    """One generation, from its prompts to its last token."""

    def __init__(self, constraint: Constraint, start: int, width: int, *, bans_are_finite: bool = False) -> None:
        self.constraint, self.masker = constraint, BatchMasker([constraint], bans_are_finite=bans_are_finite)
        self.start, self.width = start, width
        self.previous: list[list[int]] = []
        self._has_warned_of_budget = self._has_warned_of_output = False

    def mask(self, rows: list[list[int]], scores: torch.Tensor) -> torch.Tensor:
        if len(rows[0]) < self.start:
            return scores
        masked = self.masker.mask([row[self.start :] for row in rows], scores)
        if self.masker.failures:
            raise self.masker.failures.pop(0)
        if self.masker.overridden[0] and not self._has_warned_of_budget:
            self._has_warned_of_budget = True
            limit = self.constraint.max_tokens
            message = f"the output is being shortened to fit in {limit} tokens, {MAY_BE_MADE_UP}"
            warn(message, BudgetWarning, each_time=True)
        return masked

    def warn_of_invalid_output(self, generate: Generate, length: int, masked: torch.Tensor) -> None:
        if self._has_warned_of_output:
            return
        if generate.keeps_every_token and any(
            _has_left_grammar(each, _padding(generate.config)) for each in self.masker.cursors
        ):
            self._has_warned_of_output = True
            _warn_of_invalid_output(
                "a row has a token that the grammar ruled out; a stopping criterion ended it early, "
                "a later logits processor undid the mask, or prompt_length is too small"
            )
        elif length + 1 >= generate.config.max_length and self._may_go_on(masked):
            self._has_warned_of_output = True
            _warn_of_invalid_output(
                "generate has reached its token limit; give the LogitsProcessor max_new_tokens, and it will end in time"
            )

    def _may_go_on(self, masked: torch.Tensor) -> bool:
        is_open = (masked != -torch.inf).any(dim=0)
        is_open[[each for each in self.constraint.stop_ids if each < self.width]] = False
        return bool(is_open.any())

    def is_continued_by(self, rows: list[list[int]]) -> bool:
        """Whether `rows` belong to this generation: each is one token past a previous row, or past a prefix of one."""
        previous = self.previous
        if len(rows) != len(previous) or len(rows[0]) <= self.start:
            return False
        if len(rows[0]) == len(previous[0]) + 1:
            return all(row[:-1] in previous for row in rows)
        if rows == previous:
            return True
        # Only drafting goes back. It has a single row, and returns to a text that the grammar allowed.
        if len(rows) > 1 or previous[0][: len(rows[0]) - 1] != rows[0][:-1]:
            return False
        cursor = next(filter(None, self.masker.cursors), None) or Cursor(self.constraint)
        cursor.move_to(rows[0][self.start :])
        return not cursor.is_off_grammar


def _has_left_grammar(cursor: Cursor | None, padding: int | None) -> bool:
    """Whether a row has left the grammar for good. Padding after a whole sentence does no harm."""
    if cursor is None or not cursor.is_off_grammar:
        return False
    return not cursor.matcher.can_end or cursor.ids[cursor.matched] != padding


def _keeps_first_space(pipeline: Any) -> bool:
    """Whether a pipeline keeps the output's first space. Versions differ in how they decode, so this tries it."""
    try:
        prompt, whole = (pipeline.tokenizer.encode(text, add_special_tokens=False) for text in ["a", "a a"])
        sample = {"generated_sequence": torch.tensor([[whole]]), "input_ids": torch.tensor([prompt]), "prompt_text": ""}
        return bool(pipeline.postprocess(sample)[0]["generated_text"].startswith(" "))
    except Exception as error:  # A subclass may want other inputs, or give other outputs.
        raise ArgumentError("cannot tell how this pipeline decodes its output: pass continues_prompt") from error


def _warn_of_invalid_output(reason: str) -> None:
    # Not a BudgetWarning, which is about valid output and is often silenced.
    warn(f"the output may not be valid: {reason}", RuntimeWarning, each_time=True)


def _known_ids(ids: Any, tokens: Sequence[bytes | None]) -> list[int]:
    return [int(each) for each in one_or_many(ids) if each is not None and 0 <= each < len(tokens)]


def _special_among(ids: Any, tokens: Sequence[bytes | None]) -> list[int]:
    return [each for each in _known_ids(ids, tokens) if not tokens[each]]


def _padding(config: Any) -> int | None:
    """What `generate` puts after a row that has stopped."""
    return next(
        (int(each) for each in [config.pad_token_id, *one_or_many(config.eos_token_id)] if each is not None), None
    )


def _check(input_ids: torch.Tensor, scores: torch.Tensor) -> None:
    if not (isinstance(input_ids, torch.Tensor) and isinstance(scores, torch.Tensor)):
        raise ArgumentTypeError("input_ids and scores must be torch tensors")
    if input_ids.ndim != 2 or scores.ndim != 2 or not 0 < input_ids.shape[0] == scores.shape[0]:
        raise ArgumentError(
            "input_ids and scores must be [rows, length] and [rows, width]; "
            f"got {list(input_ids.shape)} and {list(scores.shape)}"
        )
