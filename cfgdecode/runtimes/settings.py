"""The keywords that every runtime takes, under transformers' names and with its meanings."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

from cfgdecode.arguments import at_least_one, whole_number
from cfgdecode.errors import ArgumentError, ArgumentTypeError, warn

OF_SAMPLING = "temperature", "top_k", "top_p", "min_p"
COMMON = (
    "do_sample",
    *OF_SAMPLING,
    "repetition_penalty",
    "stop_strings",
    "eos_token_id",
    "max_time",
    "num_return_sequences",
)
_DEFAULT_TOP_K = 50


class Settings(NamedTuple):
    temperature: float  # 0 is greedy.
    top_k: int  # 0 keeps all.
    top_p: float
    min_p: float
    repetition_penalty: float
    stop_strings: tuple[str, ...]
    max_time: float  # In seconds for each output.
    samples: int  # The number of outputs for each prompt.


def read_settings(given: Mapping[str, Any], setting: Callable[[str], Any]) -> Settings:
    """`setting` gives a keyword's value, or else the model's own default, or else None."""

    def number(name: str, default: float, least: float = 0, most: float = math.inf) -> float:
        if (value := setting(name)) is None:
            return default
        if not isinstance(value, Real) or isinstance(value, bool):
            raise ArgumentTypeError(f"{name} must be a number; got {type(value).__name__}")
        if not least <= float(value) <= most or math.isinf(value):
            bounds = f"from 0 to {most:g}" if most < math.inf else "above 0" if least else "from 0 up"
            raise ArgumentError(f"{name} must be a number {bounds}; got {value}")
        return float(value)

    samples = setting("do_sample")
    if samples not in (None, True, False):
        raise ArgumentTypeError(f"do_sample must be True or False; got {samples!r:.40}")
    temperature, top_k, count = number("temperature", 1), setting("top_k"), setting("num_return_sequences")
    unused = [name for name in OF_SAMPLING if given.get(name) is not None]
    if unused and temperature and not samples and "do_sample" not in given:
        warn(f"{unused[0]} has no effect, since the output is greedy: pass do_sample=True to sample")
    return Settings(
        temperature if samples else 0,
        _DEFAULT_TOP_K * ("top_k" not in given) if top_k is None else whole_number(top_k, "top_k"),
        number("top_p", 1, most=1),
        number("min_p", 0, most=1),
        number("repetition_penalty", 1, least=math.ulp(0)),
        _stop_strings(setting("stop_strings")),
        number("max_time", math.inf),
        1 if count is None else at_least_one(count, "num_return_sequences"),
    )


def _stop_strings(value: Any) -> tuple[str, ...]:
    strings = () if value is None else (value,) if isinstance(value, str) else value
    if not isinstance(strings, list | tuple | set | frozenset) or not all(isinstance(each, str) for each in strings):
        raise ArgumentTypeError(f"stop_strings must be a str or a list of them; got {value!r:.80}")
    if "" in strings:
        raise ArgumentError("a stop string cannot be empty")
    return tuple(strings)
