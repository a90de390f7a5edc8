"""Applies bitmasks to torch scores of any float type, on any device."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray

from cfgdecode import _core

# For the allowed tokens of a row in which other processors had banned them all. It is finite in every float
# type, and so low that beam search prefers any beam that broke no ban.
RESCUE_SCORE = -100.0

_MINUS_INFINITY_BITS = {
    torch.float16: 0xFC00,
    torch.bfloat16: 0xFF80,
    torch.float32: 0xFF80_0000,
    torch.float64: 0xFFF0_0000_0000_0000,
}


def mask_scores(scores: torch.Tensor, bitmask: NDArray[np.int32], *, may_overwrite: bool = False) -> torch.Tensor:
    """`scores` with -inf wherever `bitmask` has no bit. No row with a bit is left without a finite score."""
    banned = _MINUS_INFINITY_BITS.get(scores.dtype)
    if banned is None:  # Most 8-bit floats have no infinity.
        return mask_scores(scores.float(), bitmask, may_overwrite=True)
    if not scores.is_cpu or scores.requires_grad:
        return mask_on_device(scores, bitmask)
    if not (may_overwrite and scores.is_contiguous()):
        scores = scores.clone(memory_format=torch.contiguous_format)
    array = (scores.view(torch.int16) if scores.dtype is torch.bfloat16 else scores).numpy()
    for row in _core.apply_bitmask(array, bitmask, banned):
        scores[row] = RESCUE_SCORE
        _core.apply_bitmask(array[row : row + 1], bitmask[row : row + 1], banned)
    return scores


def mask_on_device(scores: torch.Tensor, bitmask: NDArray[np.int32]) -> torch.Tensor:
    """As `mask_scores`, with one transfer to the device and none back."""
    packed = torch.from_numpy(bitmask.view(np.uint8)).to(scores.device)
    shifts = torch.arange(8, dtype=torch.uint8, device=scores.device)
    allowed = (packed.unsqueeze(-1) >> shifts & 1).flatten(1)[:, : scores.shape[1]].bool()
    masked = scores.masked_fill(~allowed, -torch.inf)
    return masked.masked_fill_(allowed & masked.isneginf().all(dim=1, keepdim=True), RESCUE_SCORE)


def loses_best(scores: torch.Tensor, wide: NDArray[np.int32], narrow: NDArray[np.int32]) -> list[bool]:
    """For each row, whether `wide` allows a better score than any that `narrow` allows."""
    return (mask_scores(scores, wide).amax(dim=1) > mask_scores(scores, narrow).amax(dim=1)).tolist()
