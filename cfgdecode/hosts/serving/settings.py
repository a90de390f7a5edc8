"""What the servers have no option for, so that the operator sets it in the environment, for all requests."""

from __future__ import annotations

import os
from typing import NamedTuple

from cfgdecode.errors import ArgumentError
from cfgdecode.frontends.json_schema.arguments import KEY_ORDERS
from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS

VARIABLES = "CFGDECODE_CANONICAL", "CFGDECODE_IGNORE", "CFGDECODE_KEY_ORDER", "CFGDECODE_LIMITS"


class Settings(NamedTuple):
    key_order: str = "flexible"
    canonical: bool = True
    ignore: tuple[str, ...] = ()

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
        return cls(key_order, canonical == "1", ignore)
