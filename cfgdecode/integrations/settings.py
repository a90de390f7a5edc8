"""From the settings that chat APIs share to the keywords of a `Generator`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from cfgdecode.chat.messages import THINKING_SWITCHES
from cfgdecode.errors import ArgumentError, ArgumentTypeError, ServerError
from cfgdecode.generation.generator import Generator

UNKNOWN_MODEL = "cfgdecode"


def keywords_for(
    others: Mapping[str, Any],
    *,
    max_tokens: int | None,
    temperature: float | None,
    top_p: float | None,
    top_k: int | None,
    seed: int | None,
    stop: str | Sequence[str] | None,
    reasoning: bool | int | None,
) -> dict[str, Any]:
    """A generator's keywords. `others` are such keywords already. A setting that is None is left out."""
    if "return_reasoning" in others:
        raise ArgumentError("return_reasoning cannot be used here: the reasoning is a part of the message")
    keywords = {**others, **_given(max_new_tokens=max_tokens, seed=seed)}
    if temperature == 0:
        keywords["do_sample"] = False
    elif sampling := _given(temperature=temperature, top_p=top_p, top_k=top_k):
        keywords |= {"do_sample": True, **sampling}
    if stop := stop or keywords.pop("stop_strings", None):
        keywords["stop_strings"] = [stop] if isinstance(stop, str) else list(stop)
    if reasoning is not None and (variables := keywords.get("chat_template", True)) is not False:
        switches = dict.fromkeys(THINKING_SWITCHES, reasoning is not False)
        keywords["chat_template"] = switches | ({} if variables is True else variables)
    return keywords


def checked_generator(generator: Any) -> Generator:
    if not isinstance(generator, Generator):
        kind = type(generator).__name__
        raise ArgumentTypeError(f"the generator must be one such as Generator.from_pretrained(name) gives; got {kind}")
    return generator


def model_name_of(generator: Generator) -> str:
    """The model's name. A server may have to be asked for it, so do not call this before the name is needed."""
    with suppress(AttributeError, ServerError):  # If the server fails, the request itself will say so.
        model = generator.model
        for name in model, getattr(model, "name_or_path", None), getattr(model, "model_path", None):
            if name and isinstance(name, str):
                return name
    return UNKNOWN_MODEL


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}
