"""Applies bitmasks to torch scores of any float type, on any device."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cfgdecode import _core
from cfgdecode.decoding.cursor import RESCUE_SCORE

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
    array = _as_array(scores)
    for row in _core.apply_bitmask(array, bitmask, banned):
        scores[row] = RESCUE_SCORE
        _core.apply_bitmask(array[row : row + 1], bitmask[row : row + 1], banned)
    return scores


def mask_on_device(scores: torch.Tensor, bitmask: NDArray[np.int32]) -> torch.Tensor:
    """As `mask_scores`, with one transfer to the device and none back."""
    allowed = _unpacked(torch.from_numpy(bitmask.view(np.uint8)).to(scores.device), scores.shape[1])
    masked = scores.masked_fill(~allowed, -torch.inf)
    return masked.masked_fill_(allowed & masked.isneginf().all(dim=1, keepdim=True), RESCUE_SCORE)


def ban_in_place(scores: torch.Tensor, bitmask: torch.Tensor) -> None:
    """Applies an int32 bitmask that is on the scores' device.

    Ids beyond it are banned, and a row may end up all -inf.
    """
    banned = _MINUS_INFINITY_BITS.get(scores.dtype)
    if scores.is_cpu and scores.is_contiguous() and banned is not None:
        _core.apply_bitmask(_as_array(scores), bitmask.numpy(), banned)
        return
    allowed = _unpacked(bitmask.view(torch.uint8), scores.shape[1])
    scores[:, : allowed.shape[1]].masked_fill_(~allowed, -torch.inf)
    scores[:, allowed.shape[1] :] = -torch.inf


def _as_array(scores: torch.Tensor) -> NDArray[Any]:
    return (scores.view(torch.int16) if scores.dtype is torch.bfloat16 else scores).numpy()


def _unpacked(packed: torch.Tensor, width: int) -> torch.Tensor:
    return (packed.unsqueeze(-1) & _bits_on(packed.device) != 0).flatten(1)[:, :width]


@cache
def _bits_on(device: torch.device) -> torch.Tensor:
    return torch.tensor([1 << bit for bit in range(8)], dtype=torch.uint8, device=device)


def loses_best(scores: torch.Tensor, wide: NDArray[np.int32], narrow: NDArray[np.int32]) -> list[bool]:
    """For each row, whether `wide` allows a better score than any that `narrow` allows."""
    return (mask_scores(scores, wide).amax(dim=1) > mask_scores(scores, narrow).amax(dim=1)).tolist()
