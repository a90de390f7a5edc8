"""One call of transformers' `generate`, and the results that it gives."""

from __future__ import annotations

import time
from array import array
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from cfgdecode.errors import OutputCutOff, OutputError
from cfgdecode.generation.drafts.batch import BatchDrafter
from cfgdecode.generation.loop import Loop
from cfgdecode.generation.options import Options
from cfgdecode.generation.outcomes import Outcome, cut_off, shortened_among, values_or_raise, warn_of_shortening
from cfgdecode.generation.passes import PREPARES_ONLY_A_NAMED_CACHE, Unsuited
from cfgdecode.generation.prompts import on_model
from cfgdecode.generation.requests import Request, output_column
from cfgdecode.generation.text import TextDecoder
from cfgdecode.hosts.transformers.batch_masker import BatchMasker, row_bytes


class Run:
    """Generates for some requests, up to the lowest of their limits. To transformers it is a logits processor."""

    def __init__(self, model: Any, options: Options, requests: Sequence[Request]) -> None:
        self.model, self.options, self.requests = model, options, requests
        self.limit = min(request.limit for request in requests)
        self._width = max(len(request.prompt_ids) for request in requests)
        self.column, self.forced_tokens = output_column(model, options, self._width)
        constraints = [request.constraint for request in requests]
        self._masker = BatchMasker(constraints, bans_are_finite=bool(options.setting("remove_invalid_values")))
        self.sequences: list[list[int]] = []
        # Prompt lookup hands in the same scores again, and the caller's processors may have kept theirs.
        self._may_overwrite = not options.uses_assistant and not options.keywords.get("logits_processor")
        self.mask_seconds = 0.0
        self.passes: int | None = None  # Known only where drafts were checked.

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        began = time.perf_counter()
        if not self.forced_tokens or input_ids.shape[1] >= self.column:
            scores = self._masker.mask(row_bytes(input_ids, self.column), scores, may_overwrite=self._may_overwrite)
        self.mask_seconds += time.perf_counter() - began
        return scores

    def generate(self, streamer: object = None) -> None:
        options = self.options
        processors = transformers.LogitsProcessorList(options.keywords.get("logits_processor") or ())
        if self.is_a_processor():
            processors.append(self)  # Last, so that none of the caller's can lift a ban.
        keywords = options.keywords | {
            **self._inputs(),
            "logits_processor": processors,
            "max_new_tokens": self.limit + self.forced_tokens,
            "max_length": None,
            "forced_eos_token_id": None,  # It would make an output that reached the limit look finished.
            "eos_token_id": list(options.stop_ids),
            "pad_token_id": options.stop_ids[0],  # However a row ends, a stop id then marks the place.
            "return_dict_in_generate": False,
            "streamer": streamer,
        }
        ids = self._generate_with_drafts(keywords) if options.may_use_own_loop and self._gains_by_own_loop() else None
        if ids is None:
            ids = self.model.generate(**keywords)
        self.sequences = [row[self.column :] for row in ids.tolist()]

    def is_a_processor(self) -> bool:
        return any(request.constraint for request in self.requests)

    def _gains_by_own_loop(self) -> bool:
        """An adapter that learns a prompt puts tokens of its own into the cache."""
        if getattr(getattr(self.model, "active_peft_config", None), "is_prompt_learning", False):
            return False
        return len(self.requests) * self.options.sequences_per_prompt > 1 or self.requests[0].constraint is not None

    def _generate_with_drafts(self, keywords: dict[str, Any]) -> torch.Tensor | None:
        """None if the model needs transformers' own loop."""
        options, width = self.options, self.model.config.get_text_config(decoder=True).vocab_size
        shows_scores = bool(options.keywords.get("logits_processor"))
        drafter = BatchDrafter(self._masker, self.requests, self.column, self.limit, width, shows_scores=shows_scores)
        loop = Loop(drafter, keywords["streamer"], options.stop_ids[0])
        keywords = keywords | {"custom_generate": loop, "streamer": None}
        if PREPARES_ONLY_A_NAMED_CACHE and options.setting("use_cache") is not False:
            keywords["cache_implementation"] = options.setting("cache_implementation") or "dynamic"
        if stop_strings := options.setting("stop_strings"):  # With another loop, `generate` loses the tokenizer.
            stops = transformers.StopStringCriteria(keywords.pop("tokenizer"), stop_strings)
            keywords |= {
                "stop_strings": None,
                "stopping_criteria": transformers.StoppingCriteriaList(
                    [*(keywords.get("stopping_criteria") or ()), stops]
                ),
            }
        try:
            ids: torch.Tensor = self.model.generate(**keywords)
        except Unsuited:
            return None
        drafter.finish(ids[:, self.column :].tolist())
        self.passes = loop.passes.count if loop.passes else None
        return ids

    def _inputs(self) -> dict[str, torch.Tensor]:
        padding = self.options.setting("pad_token_id")
        if not isinstance(padding, int) or not 0 <= padding < len(self.options.vocabulary):
            padding = self.options.stop_ids[0]
        ids, attention = array("q"), array("q")
        for request in self.requests:
            length = len(request.prompt_ids)
            before = 0 if self.model.config.is_encoder_decoder else self._width - length
            after = self._width - length - before
            ids.extend([padding] * before + request.prompt_ids + [padding] * after)
            attention.extend([0] * before + [1] * length + [0] * after)
        both = torch.frombuffer(ids + attention, dtype=torch.int64).view(2, -1, self._width).to(self.model.device)
        return {"input_ids": both[0], "attention_mask": both[1], **on_model(self.requests[0].other_inputs, self.model)}

    def decoder(self, index: int) -> TextDecoder:
        is_constrained = self.requests[index].constraint is not None
        return TextDecoder(self.options.vocabulary, self.options.stop_ids, is_constrained=is_constrained)

    def was_stopped_for_another(self, index: int) -> bool:
        """Whether an output of this request met the run's limit, which is lower than the request's own."""
        count = self.options.sequences_per_prompt
        return self.requests[index].limit > self.limit and any(
            len(ids) >= self.limit and set(ids).isdisjoint(self.options.stop_ids)
            for ids in self.sequences[index * count : (index + 1) * count]
        )

    def fills_context(self, index: int) -> bool:
        return self.requests[index].new_tokens < self.options.max_new_tokens

    def warn_if_shortened(self) -> None:
        """For a run of one request. It goes by the ids, since one sequence may be shortened and another fail."""
        places = self._masker.overridden[0]
        if any(array("q", ids).tobytes().startswith(place) for ids in self.sequences for place in places):
            warn_of_shortening("the output", [0], self.requests[0].new_tokens, fills_context=self.fills_context(0))

    def outcome(self, index: int) -> Outcome:
        """The result of one request: a list of them if several sequences were asked for."""
        if index in self._masker.failures:
            raise self._masker.failures[index]
        count = self.options.sequences_per_prompt
        sequences = self.sequences[index * count : (index + 1) * count]
        if count == 1:
            return self._judge(index, sequences[0])
        outcomes = [self._verdict(index, ids) for ids in sequences]
        if self.options.uses_beams:
            outcomes = self._distinct_and_valid(index, sequences, outcomes) or outcomes
        return Outcome(values_or_raise(outcomes, "sequence"), bool(shortened_among(outcomes)))

    def _distinct_and_valid(
        self, index: int, beams: list[list[int]], outcomes: list[Outcome | Exception]
    ) -> list[Outcome | Exception]:
        """Beam search makes up the number with dead beams and with copies, which may be in other tokens."""
        by_text: dict[str, Outcome | Exception] = {}
        for ids, outcome in zip(beams, outcomes, strict=True):
            if isinstance(outcome, Outcome):
                text = self.decoder(index).feed(ids, final=True)
                by_text.setdefault(text, outcome)
        return list(by_text.values())

    def _verdict(self, index: int, ids: list[int]) -> Outcome | Exception:
        try:
            return self._judge(index, ids)
        except OutputError as error:
            return error

    def _judge(self, index: int, ids: list[int]) -> Outcome:
        """`generate` does not say why a row ended, so its ids are matched once more."""
        request = self.requests[index]
        decoder = self.decoder(index)
        text = decoder.feed(ids, final=True)
        is_free, is_at_limit = request.output.is_free, not decoder.has_stopped and decoder.count >= request.limit
        if is_at_limit and self.options.on_limit in (("raise",) if is_free else ("raise", None)):
            raise cut_off(text, request.new_tokens, fills_context=self.fills_context(index), is_free=is_free)
        written = array("q", ids[: decoder.count]).tobytes()
        row = self._masker.row_at(index, written)
        if row is not None and row.is_off_grammar:
            raise OutputError("this way of decoding chose a token that the grammar had ruled out", text)
        if row is not None and (row.opening_left or not (is_free or row.matcher.can_end)):
            cause = "a stopping criterion"
            if self.options.uses_beams:
                cause += ", or beam scores that are NaN or below -1e9,"
            raise OutputCutOff(f"{cause} ended generation before the output was complete", text)
        was_shortened = any(map(written.startswith, self._masker.overridden[index]))
        try:
            return Outcome(request.output.read(text), was_shortened)
        except Exception as error:  # A type's validators are the user's own code, and may raise anything.
            is_ours = isinstance(error, OutputError)
            message = (
                str(error) if is_ours else f"the output follows the type's schema, but the type rejects it: {error}"
            )
            if was_shortened:
                message = f"the output was shortened to fit in {request.new_tokens:,} tokens, and then {message}"
            raise OutputError(message, text) from error.__cause__ if is_ours else error
