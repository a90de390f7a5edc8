"""Joins the end of a prompt to the start of the output, since a chat template may have begun the thinking."""

from __future__ import annotations

from cfgdecode.decoding.sequences import Inputs
from cfgdecode.generation.options import Options
from cfgdecode.generation.outputs import Output


def joined(options: Options, inputs: Inputs, output: Output, prefill: str) -> tuple[Inputs, Output]:
    """`prefill` is the start of the reply, if the prompt has one."""
    if inputs.encoder_ids is not None:  # Its output continues no prompt.
        return inputs, output.after([], "", options.backend.vocabulary)
    return inputs, output.after(inputs.ids, prefill, options.backend.vocabulary)
