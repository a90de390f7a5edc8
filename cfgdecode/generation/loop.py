"""A decoding loop for `generate(custom_generate=...)` that checks a draft in each forward pass.

It chooses tokens as transformers' own does: one position at a time, through every processor and criterion. It stops at
the first that differs from the draft, so a position that is thrown away draws no random number. The rows of a batch
move in step.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import torch

from cfgdecode.generation.passes import Passes, Unsuited


class Guide(Protocol):
    """What the grammar knows of the rows that are still going."""

    def drafts(self, ids: torch.Tensor, rows: Sequence[int], *, is_cheap: bool, only_forced: bool) -> list[list[int]]:
        """One for each row, all of one length. `is_cheap` says that the pass feeds several tokens anyway."""

    def needs_no_scores(self, ids: torch.Tensor, rows: Sequence[int]) -> bool:
        """Whether the next token of each is settled, and nobody wants to see the model's scores for it."""


class Loop:
    """Pass it as `custom_generate`. It raises `Unsuited` before the first pass, if at all."""

    def __init__(self, guide: Guide, streamer: Any, padding: int) -> None:
        self._guide, self._streamer, self._padding = guide, streamer, padding
        self.passes: Passes | None = None

    def __call__(
        self,
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **model_kwargs: Any,
    ) -> torch.Tensor:
        if generation_config.get_generation_mode() not in ("greedy_search", "sample"):
            raise Unsuited
        passes = self.passes = Passes(model, input_ids, generation_config.max_length, model_kwargs)
        self._ids, self._going = input_ids, list(range(len(input_ids)))
        self._process, self._stops, self._samples = logits_processor, stopping_criteria, generation_config.do_sample
        if self._streamer is not None:
            self._streamer.put(input_ids.cpu())
        passes.share_beginning(input_ids)
        while self._going:
            scores = self._check_draft(passes)
            while self._going and self._guide.needs_no_scores(self._ids, self._going):
                self._choose(torch.zeros_like(scores))
        return self._ids

    def _check_draft(self, passes: Passes) -> torch.Tensor:
        """One pass, and all the tokens that it gives. Returns the last scores."""
        ids, going = self._ids, self._going
        is_cheap = ids.shape[1] - passes.cached > 1
        found = self._guide.drafts(ids, going, is_cheap=is_cheap, only_forced=not passes.can_rewind)
        drafts, length = dict(zip(going, found, strict=True)), len(found[0])
        if length:
            rows = [drafts.get(row, [self._padding] * length) for row in range(len(ids))]
            ids = torch.cat([ids, ids.new_tensor(rows)], dim=1)
        logits = passes.run(ids, length)
        for place in range(length + 1):
            scores = logits[:, place].to(copy=True, dtype=torch.float32, device=ids.device)
            tokens = self._choose(scores)
            if place == length or not self._going or any(tokens[row] != drafts[row][place] for row in self._going):
                break
        if self._going:
            passes.rewind(length - place)
        return scores

    def _choose(self, scores: torch.Tensor) -> list[int]:
        scores = self._process(self._ids, scores)
        if self._samples:
            chosen = torch.multinomial(torch.nn.functional.softmax(scores, dim=-1), num_samples=1).squeeze(1)
        else:
            chosen = torch.argmax(scores, dim=-1)
        tokens: list[int] = chosen.tolist()
        if len(self._going) < len(tokens):
            tokens = [token if row in self._going else self._padding for row, token in enumerate(tokens)]
            chosen = chosen.new_tensor(tokens)
        self._ids = torch.cat([self._ids, chosen[:, None]], dim=1)
        if self._streamer is not None:
            self._streamer.put(chosen.cpu())
        stopped = self._stops(self._ids, None).tolist()
        self._going = [row for row in self._going if not stopped[row]]
        return tokens
