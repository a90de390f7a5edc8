"""Loads a model and its tokenizer with mlx-lm."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping
from typing import Any

import mlx_lm

from cfgdecode.errors import ArgumentError


def load(name: str | os.PathLike[str], keywords: Mapping[str, Any]) -> tuple[Any, Any]:
    if unknown := keywords.keys() - inspect.signature(mlx_lm.load).parameters.keys():
        raise ArgumentError(f"the mlx runtime loads with mlx_lm.load, which has no keyword {min(unknown)}")
    if os.path.isfile(name):
        raise ArgumentError(f"the mlx runtime loads a model's folder or its name, and {os.fspath(name)!r} is a file")
    model, tokenizer, *_ = mlx_lm.load(os.fspath(name), **keywords)
    return model, tokenizer
