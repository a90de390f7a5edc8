"""One SGLang request's grammar object. It catches errors, which in the scheduler would end the whole server."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Sequence
from functools import partial
from http import HTTPStatus
from typing import Any

import torch
from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject, GrammarStats
from sglang.srt.managers.req import FINISH_ABORT
from sglang.srt.runtime_context import max_speculative_num_draft_tokens

from cfgdecode.errors import CfgdecodeError, TokenRejected
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.serving.grammars import MOST_CHARACTERS, MOST_GRAMMARS
from cfgdecode.hosts.serving.request import Budget, RequestMatcher, log_failure
from cfgdecode.hosts.serving.service import Service
from cfgdecode.hosts.serving.settings import text_so_far
from cfgdecode.hosts.serving.stop_strings import is_whole_at_stop_string
from cfgdecode.hosts.torch_masks import ban_in_place

_logger = logging.getLogger("sglang.cfgdecode")


class Masks:
    """The methods for masks.

    SGLang calls them on a batch's first grammar, and under strict thinking on the back end.
    """

    @staticmethod
    def allocate_vocab_mask(vocab_size: int, batch_size: int, device: Any) -> torch.Tensor:
        """A mask that allows every token, since the rows of unconstrained and finished requests are never filled.

        A copy from pageable memory would wait for the forward pass, so the mask for a GPU is pinned.
        """
        is_for_gpu = torch.device(device).type == "cuda"
        shape = batch_size, -(-vocab_size // 32)
        return torch.full(shape, -1, dtype=torch.int32, device="cpu", pin_memory=is_for_gpu)

    @staticmethod
    def reset_vocab_mask(vocab_mask: torch.Tensor) -> None:
        vocab_mask.fill_(-1)

    @staticmethod
    def move_vocab_mask(vocab_mask: torch.Tensor, device: Any) -> torch.Tensor:
        return vocab_mask.to(device, non_blocking=True)

    @staticmethod
    def apply_vocab_mask(logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
        ban_in_place(logits, vocab_mask)


class RequestGrammar(Masks, BaseGrammarObject):  # type: ignore[misc]
    """One request's grammar.

    A failure aborts the request. SGLang may still take a step or two, which are only counted.
    """

    def __init__(
        self, service: Service, grammar: Grammar, stop_ids: set[int], characters: int, can_name_tokens: bool
    ) -> None:
        super().__init__()
        self._service, self._grammar, self._stop_ids, self._characters = service, grammar, stop_ids, characters
        self._can_name_tokens = can_name_tokens
        self._matcher: RequestMatcher | None = None  # It stays None in the object that SGLang's cache holds.
        self._abort: Any = None
        self._unmatched = 0
        self.grammar_stats = GrammarStats()

    def begin(self, req: Any, scheduler: Any) -> None:
        """Makes the matcher for a request. The request holds its grammar, so the reference back to it is weak."""
        parameters, self._abort = req.sampling_params, partial(_abort, weakref.ref(req))
        stop_ids = {*self._stop_ids, *(parameters.stop_token_ids or ())}
        # Without special tokens, the text would not be a sentence.
        if self._can_name_tokens and parameters.skip_special_tokens:
            parameters.skip_special_tokens = parameters.spaces_between_special_tokens = False
        try:
            steers = self._service.settings.steers_request(parameters.custom_params)
            budget = _budget(req, scheduler) if steers else None
            after = text_so_far(parameters.custom_params)
            self._matcher = self._service.matcher(self._grammar, stop_ids, budget, self._abort, after)
            if budget is not None and req.grammar is not self:
                _end_thinking_in_time(req.grammar, self._matcher)
        except Exception as error:
            if not isinstance(error, CfgdecodeError):
                log_failure(_logger, req.rid, error)
            req.set_finish_with_abort(str(error))

    def has_ended_by_itself(self, req: Any, new_tokens: int, matched: int | str) -> bool:
        """For a request that has met a stop: whether its text is a sentence, and one that the limit did not shorten."""
        if self._matcher is None:
            return True
        matcher, parameters = self._matcher, req.sampling_params
        if req.grammar.current_token is None:  # SGLang checks the first token for a stop before the grammar gets it.
            matcher = matcher.fork()
            matcher.accept_tokens("", req.output_ids)
        is_whole = None
        if isinstance(matched, str) and matched in parameters.stop_strs:
            keeps_stop = parameters.no_stop_trim
            is_whole = is_whole_at_stop_string(matcher, req.output_ids, new_tokens, [matched], keeps_stop=keeps_stop)
        if is_whole is None:  # It is a stop token, or a stop pattern, which stays in the text.
            surplus = len(req.output_ids) - (req.finished_len or len(req.output_ids))
            is_whole = matcher.can_end_at(surplus, b"")
        return is_whole and not matcher.was_shortened()

    @property
    def _begun(self) -> RequestMatcher:
        if self._matcher is None:
            raise CfgdecodeError("SGLang has used a grammar that cfgdecode was shown no request for")
        return self._matcher

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        self._begun.fill_bitmask(vocab_mask, idx)

    def accept_token(self, token: int) -> None:
        if not self._unmatched and self._begun.accept_tokens("", [token]):
            self.current_token = token
            return
        self._unmatched += 1
        self._abort(TokenRejected(f"the token {token} is not allowed; other settings may have banned all that are"))

    def try_accept_tokens(self, tokens: Sequence[int]) -> bool:
        if self._unmatched or self.is_terminated() or not self._begun.accept_tokens("", tokens):
            return False
        self.current_token = tokens[-1] if tokens else self.current_token
        return True

    def rollback(self, k: int) -> None:
        unmatched = min(k, self._unmatched)
        self._unmatched -= unmatched
        self._begun.rollback(k - unmatched)

    def is_terminated(self) -> bool:
        """Whether a stop token was accepted. True ends the request, so nothing else may cause it."""
        return self._matcher is not None and self._matcher.is_terminated()

    def memory_size_bytes(self) -> int:
        """A made-up size.

        SGLang's cache holds 1 GiB of it, and so no more grammars or characters than our own cache.
        """
        return max(2**30 // MOST_GRAMMARS, 2**30 // MOST_CHARACTERS * self._characters)

    def copy(self) -> RequestGrammar:
        other = RequestGrammar(self._service, self._grammar, self._stop_ids, self._characters, self._can_name_tokens)
        other.grammar_stats.is_cache_hit = True
        if self._matcher is not None:
            other._matcher, other._abort, other._unmatched = self._matcher.fork(), self._abort, self._unmatched
        return other


def _budget(req: Any, scheduler: Any) -> Budget | None:
    if scheduler.disaggregation_mode.value == "prefill" or not req.sampling_params.max_new_tokens:
        return None  # This request only computes the prompt, for another server or for several samples.
    unseen = 1 + (max_speculative_num_draft_tokens() or 0)  # Under overlap scheduling the output is a token behind.
    return Budget(req.sampling_params.max_new_tokens, req.output_ids, unseen)


def _end_thinking_in_time(reasoner: Any, matcher: RequestMatcher) -> None:
    """Bounds the thinking. SGLang's wrapper asks for no mask while the model thinks, but can force the end marker."""
    if not reasoner.reasoning_in_grammar:
        markers = 1 + len(reasoner.think_end_ids)  # A token may open the thinking.
        reasoner.max_think_tokens = matcher.bound_thinking(markers, reasoner.max_think_tokens)
        reasoner.enable_token_filter = True  # The limit does nothing without it.


def _abort(reference: weakref.ref[Any], error: Exception) -> None:
    if (req := reference()) is not None and not req.to_finish and not req.finished():
        log_failure(_logger, req.rid, error)
        message = f"the grammar cannot go on: {error}"
        req.request_finish(FINISH_ABORT(message, HTTPStatus.INTERNAL_SERVER_ERROR, "InternalServerError"))
