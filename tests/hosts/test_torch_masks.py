import numpy as np
import pytest
from tiny import torch

from cfgdecode.decoding.cursor import RESCUE_SCORE
from cfgdecode.hosts.torch_masks import ban_in_place, mask_on_device, mask_scores

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def case(dtype, width=70):
    rng = np.random.default_rng(width)
    allowed = rng.random((3, 96)) < 0.5
    allowed[:, 0] = True
    bitmask = np.packbits(allowed, axis=1, bitorder="little").view(np.int32)
    allowed = torch.from_numpy(allowed[:, :width])
    scores = torch.from_numpy(rng.normal(size=(3, width))).to(dtype)
    scores[1, allowed[1]] = -torch.inf
    expected = torch.where(allowed, scores, -torch.inf)
    expected[1, allowed[1]] = RESCUE_SCORE
    return scores, bitmask, expected


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [1, 32, 70, 96])
@pytest.mark.parametrize("mask", [mask_scores, mask_on_device])
def test_masks_and_rescues_without_touching_its_input(mask, dtype, width):
    scores, bitmask, expected = case(dtype, width)
    before = scores.clone()
    masked = mask(scores, bitmask)
    assert masked.dtype == dtype
    assert torch.equal(masked, expected)
    assert torch.equal(scores, before)


def test_strided_scores_and_scores_with_gradients():
    scores, bitmask, expected = case(torch.float32)
    assert torch.equal(mask_scores(scores.T.contiguous().T, bitmask, may_overwrite=True), expected)
    assert torch.equal(mask_scores(scores.requires_grad_(), bitmask), expected)


def test_eight_bit_floats_are_widened():
    scores, bitmask, expected = case(torch.float32)
    masked = mask_scores(torch.ones_like(scores).to(torch.float8_e4m3fn), bitmask)
    assert torch.equal(masked, torch.where(expected.isneginf(), -torch.inf, 1.0))


def test_nothing_is_read_back_from_another_device():
    # A meta tensor has no values, so any attempt to read one raises.
    scores, bitmask, _ = case(torch.bfloat16)
    masked = mask_scores(scores.to("meta"), bitmask)
    assert (masked.device.type, masked.shape, masked.dtype) == ("meta", scores.shape, torch.bfloat16)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("is_contiguous", [True, False])
def test_banning_in_place(dtype, is_contiguous):
    scores = torch.ones(2, 70, dtype=dtype) if is_contiguous else torch.ones(70, 2, dtype=dtype).T
    ban_in_place(scores, torch.tensor([[5, -(2**31)], [0, 0]], dtype=torch.int32))
    assert (scores == 1).nonzero().tolist() == [[0, 0], [0, 2], [0, 63]] and scores.isneginf().sum() == 137
