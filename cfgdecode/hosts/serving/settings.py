"""Settings that the servers have no option for. The operator sets them in the environment, for all requests."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from cfgdecode.errors import ArgumentError
from cfgdecode.frontends.composition.arguments import checked_text
from cfgdecode.frontends.json_schema.arguments import KEY_ORDERS
from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS
from cfgdecode.limits import OtherDefaults

VARIABLES = "CFGDECODE_CANONICAL", "CFGDECODE_IGNORE", "CFGDECODE_KEY_ORDER", "CFGDECODE_LIMITS", "CFGDECODE_ON_LIMIT"
# The limits are lower on a server, since it compiles untrusted sources, and a step waits for all of its masks.
SERVER_LIMITS = {"source_size": 100_000, "work_per_step": 10_000_000}
# The names of our options among a request's extra arguments.
_ON_LIMIT, _AFTER = "cfgdecode_on_limit", "cfgdecode_after"


class Settings(NamedTuple):
    key_order: str = "flexible"
    canonical: bool = True
    ignore: tuple[str, ...] = ()
    steers: bool = False
    limits: OtherDefaults = OtherDefaults()

    @classmethod
    def from_environment(cls) -> Settings:
        key_order = os.environ.get("CFGDECODE_KEY_ORDER") or "flexible"
        if key_order not in KEY_ORDERS:
            raise ArgumentError(f"CFGDECODE_KEY_ORDER must be one of {', '.join(KEY_ORDERS)}; got {key_order!r}")
        canonical = os.environ.get("CFGDECODE_CANONICAL") or "1"
        if canonical not in ("0", "1"):
            raise ArgumentError(f"CFGDECODE_CANONICAL must be 1 or 0; got {canonical!r}")
        ignore = tuple(os.environ.get("CFGDECODE_IGNORE", "").replace(",", " ").split())
        if unknown := [each for each in ignore if each not in KEYWORDS]:
            raise ArgumentError(
                f"CFGDECODE_IGNORE must list keywords of JSON Schema between commas; got {unknown[0]!r}"
            )
        steers = _steers(os.environ.get("CFGDECODE_ON_LIMIT") or "cut", "CFGDECODE_ON_LIMIT")
        return cls(key_order, canonical == "1", ignore, steers, OtherDefaults(**SERVER_LIMITS))

    def steers_request(self, extra_arguments: Mapping[str, Any] | None) -> bool:
        """Whether an output is steered to a valid end within its token limit. A request can override the setting."""
        arguments = extra_arguments or {}
        ours = [name for name in arguments if str(name).lower().startswith("cfgdecode")]
        if unknown := [name for name in ours if name not in (_ON_LIMIT, _AFTER)]:
            raise ArgumentError(f"a request can give cfgdecode only {_ON_LIMIT} and {_AFTER}; got {unknown[0]!r:.80}")
        return _steers(arguments[_ON_LIMIT], _ON_LIMIT) if _ON_LIMIT in arguments else self.steers


def text_so_far(extra_arguments: Mapping[str, Any] | None) -> str:
    """The start of the sentence, if the prompt ends with it and the output is only the rest."""
    return checked_text((extra_arguments or {}).get(_AFTER, ""), _AFTER)


def _steers(on_limit: object, name: str) -> bool:
    if on_limit not in ("cut", "warn"):
        raise ArgumentError(
            f'{name} must be "cut", to cut an output off at the token limit, or "warn", to shorten it to a valid one; '
            f"got {on_limit!r:.80}"
        )
    return on_limit == "warn"
