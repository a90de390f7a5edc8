"""Chooses tokens from logits that are on a GPU, with one wait for the device in each pass.

The masks were filled while the pass was running. They are uploaded at once and applied in place, and only the best
few scores of each row come back. A mask goes as a byte for each token, so that any device applies it in one kernel.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from cfgdecode.runtimes.sampling import CANDIDATES, Choice, Mask, Question, Sampler, candidates_among, unpacked
from cfgdecode.runtimes.transformers.model import upload


def device_chooser(logits: torch.Tensor, questions: list[Question], sampler: Sampler) -> Callable[[int], Choice]:
    settings, width = sampler.settings, logits.shape[1]
    if settings.repetition_penalty != 1:
        logits = _penalized(logits, questions, settings.repetition_penalty)
    # The results are columns of one tensor, so that they take one transfer. A float32 holds every id below 16 million.
    extras: dict[str, torch.Tensor] = {}
    if any(each.needs_wanted for each in questions):
        extras["wanted"] = logits.argmax(dim=1, keepdim=True)
    if any(each.unbudgeted is not None for each in questions):
        _ban(logits, [each.mask if each.unbudgeted is None else each.unbudgeted for each in questions])
        extras["unbudgeted"] = logits.amax(dim=1, keepdim=True)
    _ban(logits, [each.mask for each in questions])
    needs_candidates = any(each.needs_candidates for each in questions)
    count = min(max(settings.top_k or width if settings.temperature else 1, CANDIDATES * needs_candidates), width)
    best, indices = logits.max(dim=1, keepdim=True) if count == 1 else logits.topk(count, sorted=False)
    if needs_candidates:
        extras["beyond"] = logits.float().scatter(1, indices, -torch.inf).logsumexp(dim=1, keepdim=True)
    found = torch.cat([each.float() for each in (best, indices, *extras.values())], dim=1).cpu().numpy()

    def choose(index: int) -> Choice:
        scores, tokens = found[index, :count], found[index, count : 2 * count].astype(np.intp)
        question, extra = questions[index], dict(zip(extras, found[index, 2 * count :].tolist(), strict=True))
        token, allowed = sampler.choose_among(tokens, scores, question, width), scores != -np.inf
        return Choice(
            token,
            bool(extra.get("unbudgeted", -np.inf) > scores.max()),
            None,
            candidates_among(tokens[allowed], scores[allowed], token, extra["beyond"])
            if question.needs_candidates
            else None,
            int(extra["wanted"]) if question.needs_wanted else None,
        )

    return choose


def _ban(logits: torch.Tensor, masks: list[Mask | None]) -> None:
    if any(mask is not None for mask in masks):
        banned = np.zeros(logits.shape, np.bool_)
        for row, mask in zip(banned, masks, strict=True):
            if mask is not None:
                np.logical_not(unpacked(mask, len(row)), out=row)
        logits.masked_fill_(upload(banned, logits.device), -torch.inf)


def _penalized(logits: torch.Tensor, questions: list[Question], penalty: float) -> torch.Tensor:
    seen = np.zeros(logits.shape, np.bool_)
    for row, question in zip(seen, questions, strict=True):
        ids = np.array(question.history)
        row[ids[ids < len(row)]] = True
    logits = logits.float()
    return torch.where(upload(seen, logits.device), torch.where(logits < 0, logits * penalty, logits / penalty), logits)
