"""The probability that a model gives each of some labels as its whole answer."""

from __future__ import annotations

import copy
import enum
import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

import torch
import transformers

from cfgdecode.errors import ArgumentError, ArgumentTypeError, OutputError, VocabularyError
from cfgdecode.frontends.composition.nodes import checked_marker
from cfgdecode.generation.options import Options
from cfgdecode.generation.passes import CACHE_KEYWORDS, Passes, Unsuited
from cfgdecode.generation.prompts import Inputs, on_model
from cfgdecode.generation.requests import room_after
from cfgdecode.generation.text import TextDecoder
from cfgdecode.vocabulary import tokens_of

_LABELS_IN_A_PASS = 8  # Each takes a copy of the prompt's cache.

# From rows of ids that follow the prompt, to the logits before each id and after the last.
Scorer = Callable[[torch.Tensor], torch.Tensor]


def label_texts(labels: Any) -> dict[Any, str]:
    """As a call would write them: strings bare, and other values as JSON."""
    if get_origin(labels) is Literal:
        labels = get_args(labels)
    elif isinstance(labels, str | bytes) or get_origin(labels) or not isinstance(labels, Iterable):
        raise ArgumentTypeError(f"labels must be a list of strings, a Literal or an Enum; got {labels!r:.80}")
    given, texts = list(labels), {}
    for label in given:
        value = label.value if isinstance(label, enum.Enum) else label
        texts[label] = checked_marker(json.dumps(value) if isinstance(value, int | float | None) else value, "a label")
    if not given:
        raise ArgumentError("there are no labels to choose from")
    if len(set(texts.values())) < len(given):
        raise ArgumentError(f"two labels are equal, or are written alike: {given!r:.200}")
    return texts


@torch.no_grad()
def label_probabilities(model: Any, options: Options, prompt: Inputs, texts: dict[Any, str]) -> dict[Any, float]:
    spellings = [_spelling(options, text) for text in texts.values()]
    longest = max(map(len, spellings))
    if (room := room_after(model, options, len(prompt.ids), longest)) < longest:
        raise ArgumentError(
            f"the prompt leaves room for {room} tokens in the model's context, and a label has {longest}"
        )
    ids = torch.tensor([prompt.ids], device=model.device)
    if prompt.others:
        scorer = _after_images(model, ids, on_model(prompt.others, model))
    else:
        scorer = _after_encoder(model, options, ids) if model.config.is_encoder_decoder else _after(model, ids, longest)
    scores = []
    for first in range(0, len(spellings), _LABELS_IN_A_PASS):
        rows = spellings[first : first + _LABELS_IN_A_PASS]
        width = max(map(len, rows))
        # No position sees a later one, so padding on the right needs no mask.
        logits = scorer(ids.new_tensor([row + row[-1:] * (width - len(row)) for row in rows]))
        for row, own in zip(rows, logits, strict=True):
            logs = own[: len(row) + 1].float().log_softmax(-1)
            scores.append(logs[range(len(row)), row].sum() + logs[-1, list(options.stop_ids)].logsumexp(0))
    shares = torch.stack(scores).cpu().double().softmax(0)
    if shares.isnan().any():
        raise OutputError("the model's scores are not numbers, or rule out every label", "")
    return dict(sorted(zip(texts, shares.tolist(), strict=True), key=lambda pair: -pair[1]))


def _spelling(options: Options, text: str) -> list[int]:
    encode = tokens_of(options.vocabulary).table.encode
    ids = list(encode(text)) if encode else []
    written = TextDecoder(options.vocabulary, options.stop_ids, is_constrained=False).feed(ids, final=True)
    if written.strip() != text.strip() or not ids:
        raise VocabularyError(f"the tokenizer cannot spell the label {text!r:.80}; it gives {written!r:.80}")
    return ids


def _after(model: Any, prompt: torch.Tensor, longest: int) -> Scorer:
    taken = inspect.signature(model.forward).parameters
    can_trim, cache_keyword = "logits_to_keep" in taken, next((name for name in CACHE_KEYWORDS if name in taken), "")

    def with_the_prompt_again(rows: torch.Tensor) -> torch.Tensor:
        kept = rows.shape[1] + 1
        ids = torch.cat([prompt.expand(len(rows), -1), rows], dim=1)
        logits: torch.Tensor = model(input_ids=ids, **{"logits_to_keep": kept} if can_trim else {}).logits
        return logits[:, -kept:]

    def on_the_cache(rows: torch.Tensor) -> torch.Tensor:
        own: Any = copy.deepcopy(cache)
        own.reorder_cache(rows.new_zeros(len(rows)))
        later = model(input_ids=rows, use_cache=True, **{cache_keyword: own}).logits
        return torch.cat([first.expand(len(rows), -1, -1), later], dim=1)

    with suppress(Unsuited):
        if cache_keyword:
            cache = transformers.DynamicCache(config=model.config)
            keywords = {cache_keyword: cache, "use_cache": True} | ({"logits_to_keep": 1} if can_trim else {})
            first = Passes(model, prompt, prompt.shape[1] + longest, keywords).run(prompt, 0)
            return on_the_cache
    return with_the_prompt_again


def _after_images(model: Any, prompt: torch.Tensor, others: dict[str, Any]) -> Scorer:
    """Such models number their positions in many ways, so each label gets the whole prompt again."""
    if model.config.is_encoder_decoder:
        raise ArgumentError("classify takes no images with an encoder-decoder; use a Literal as the output type")

    def score(row: torch.Tensor) -> torch.Tensor:
        ids = torch.cat([prompt, row[None]], dim=1)
        # Some inputs say of each token whether it is an image's.
        by_token = {name: each for name, each in others.items() if getattr(each, "shape", None) == prompt.shape}
        longer = {name: torch.nn.functional.pad(each, (0, len(row))) for name, each in by_token.items()}
        logits: torch.Tensor = model(input_ids=ids, attention_mask=torch.ones_like(ids), **others | longer).logits
        return logits[0, -len(row) - 1 :].clone()

    return lambda rows: torch.stack(list(map(score, rows)))


def _after_encoder(model: Any, options: Options, prompt: torch.Tensor) -> Scorer:
    states = model.get_encoder()(input_ids=prompt).last_hidden_state
    start = options.setting("decoder_start_token_id")
    opening: Sequence[int | None] = [options.setting("bos_token_id") if start is None else start]
    opening = [each for each in (*opening, options.setting("forced_bos_token_id")) if each is not None]

    def score(rows: torch.Tensor) -> torch.Tensor:
        ids = torch.cat([rows.new_tensor([opening] * len(rows)), rows], dim=1)
        encoded = transformers.modeling_outputs.BaseModelOutput(states.expand(len(rows), -1, -1))
        logits: torch.Tensor = model(encoder_outputs=encoded, decoder_input_ids=ids).logits
        return logits[:, len(opening) - 1 :]

    return score
