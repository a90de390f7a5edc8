"""Decoding by transformers' own `generate`, with our masks as a logits processor.

It is for what our loop cannot drive: beams, an assistant, images, a cache that cannot be fed, and keywords that only
transformers knows. It keeps no cache between calls and takes none of our drafts. It cannot take a token back
either, so where a string needs an escape, it hands the sequence over to our loop.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import numpy as np
import torch
import transformers

from cfgdecode.decoding.escapes import Escaper
from cfgdecode.decoding.sequences import End, Odds, Sequence, Task
from cfgdecode.hosts.transformers.batch_masker import BatchMasker
from cfgdecode.runtimes.base import Backend, Steps
from cfgdecode.runtimes.sampling import odds_of, softmax
from cfgdecode.runtimes.transformers.cuda_graphs import adopt_graphs, graphs_of_this_thread
from cfgdecode.runtimes.transformers.model import Model, computing
from cfgdecode.runtimes.transformers.seeds import Seed
from cfgdecode.runtimes.transformers.sessions import media_on_model
from cfgdecode.runtimes.transformers.worker import streamed


def generate_keywords(backend: Backend, model: Model, tasks: list[Task]) -> dict[str, Any]:
    """The caller's keywords, with the padded prompts and what we must decide ourselves."""
    padding = backend.setting("pad_token_id")
    if not isinstance(padding, int) or not 0 <= padding < len(backend.vocabulary):
        padding = backend.stop_ids[0]
    prompts = [task.inputs.encoder_ids or task.inputs.ids for task in tasks]
    ids = torch.full((len(prompts), max(map(len, prompts))), padding, device="cpu")
    attention = torch.zeros_like(ids)
    for row, prompt in enumerate(prompts):
        columns = slice(len(prompt)) if model.is_encoder_decoder else slice(-len(prompt), None)
        ids[row, columns], attention[row, columns] = ids.new_tensor(prompt), 1
    keywords = {
        **backend.keywords,
        **media_on_model(tasks[0].inputs, len(tasks[0].inputs.ids), model),
        "input_ids": ids.to(model.device),
        "attention_mask": attention.to(model.device),
        "logits_processor": transformers.LogitsProcessorList(backend.keywords.get("logits_processor") or ()),
        "max_new_tokens": max(task.limit for task in tasks),
        "max_length": None,
        "forced_eos_token_id": None,  # It would make an output that reached the limit look finished.
        "eos_token_id": list(backend.stop_ids),
        "pad_token_id": backend.stop_ids[0],  # However a row ends, a stop id then marks the place.
        "return_dict_in_generate": False,
    }
    if model.is_encoder_decoder:
        keywords["decoder_input_ids"] = torch.tensor([task.inputs.ids for task in tasks], device=model.device)
    if backend.settings.stop_strings:
        keywords.setdefault("tokenizer", backend.runtime.tokenizer)
    if backend.setting("do_sample") and not backend.settings.temperature:
        keywords |= {"do_sample": False, "temperature": 1.0}
    return keywords


class TheirLoop:
    def __init__(self, backend: Backend, model: Model, autocast: tuple[str, torch.dtype] | None) -> None:
        self._backend, self._model, self._autocast = backend, model, autocast
        self._seed: AbstractContextManager[None] = nullcontext()
        if backend.seed is not None:
            self._seed = Seed(backend.seed, model.device)

    def run(self, tasks: list[Task], rows: int) -> Steps:
        """Yields each sequence once, when it has ended."""
        for numbers in self._groups(tasks, rows):
            yield from self._run_group({number: tasks[number] for number in numbers})

    def stream(self, task: Task) -> Steps:
        sequence, run = Sequence(task), _Run(self._backend, self._model, [task])
        graphs = graphs_of_this_thread(self._backend.runtime.model, self._backend.setting("cache_implementation"))

        def generate(streamer: object) -> None:
            adopt_graphs(graphs)
            with computing(self._autocast):
                run.generate(streamer)

        try:
            with closing(streamed(generate, self._seed)) as tokens:
                yield from run.follow(sequence, tokens, 0)
        except Exception as error:
            sequence.fail(error)
        yield run.finished(sequence, 0)

    def _groups(self, tasks: list[Task], rows: int) -> Iterator[list[int]]:
        """Prompts of like length go together, which saves padding. The longest go first, to run out of memory early."""
        context = None if self._model.has_rotary_positions() else self._model.context_length()
        group: list[int] = []
        for number in sorted(range(len(tasks)), key=lambda number: -tasks[number].inputs.length):
            if tasks[number].inputs.media:  # Each model has its own way to batch images.
                yield [number]
                continue
            # A row that has ended is still fed, and must not pass the end of a table of positions.
            is_too_long = group and context and len(tasks[group[0]].inputs.ids) + tasks[number].limit > context
            if is_too_long or len(group) == rows:
                yield group
                group = []
            group.append(number)
        if group:
            yield group

    def _run_group(self, tasks: dict[int, Task]) -> Iterator[Sequence]:
        samples = self._backend.settings.samples
        sequences = [Sequence(task, (number, sample)) for number, task in tasks.items() for sample in range(samples)]
        run = _Run(self._backend, self._model, list(tasks.values()))
        try:
            with self._seed, computing(self._autocast):
                outputs = run.generate(None)
        except Exception as error:
            for sequence in sequences:
                sequence.fail(error)
        else:
            for index, (sequence, output) in enumerate(zip(sequences, outputs, strict=True)):
                for _ in run.follow(sequence, output, index):
                    pass
                yield run.finished(sequence, index // samples)
            return
        if len(tasks) == 1:
            yield from sequences
            return
        # The cause may be one prompt, or too little memory for them all.
        items = list(tasks.items())
        yield from self._run_group(dict(items[: len(items) // 2]))
        yield from self._run_group(dict(items[len(items) // 2 :]))


class _Run:
    """One call of `generate`. It is also the logits processor for that call."""

    def __init__(self, backend: Backend, model: Model, tasks: list[Task]) -> None:
        self._backend, self._model, self._tasks = backend, model, tasks
        self._column = max(len(task.inputs.ids) for task in tasks)
        bans_are_finite = bool(backend.setting("remove_invalid_values"))
        self._masker = BatchMasker([task.constraint for task in tasks], bans_are_finite=bans_are_finite)
        # Prompt lookup hands in the same scores again, and the caller's processors may have kept theirs.
        self._may_overwrite = not backend.uses_assistant and not backend.shows_every_step
        self._began, self._mask_seconds, self._steps = time.monotonic(), 0.0, 0
        self._wanted: list[list[int]] = []  # For each step, the best token of each row, whatever the mask says.
        self._odds: list[Odds] = []
        self._odds_of: Callable[[int], Odds] | None = None  # For the last step, whose token is not known yet.

    def generate(self, streamer: object) -> list[list[int]]:
        keywords = generate_keywords(self._backend, self._model, self._tasks)
        # Ours comes last, so that none of the caller's processors can lift a ban.
        keywords["logits_processor"].append(self)
        ids = self._backend.runtime.model.generate(**keywords, streamer=streamer)
        outputs: list[list[int]] = ids[:, self._column :].tolist()
        self._note_odds(outputs[0][-1])
        return outputs

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        began, self._steps = time.perf_counter(), self._steps + 1
        shares = softmax(scores[0].float().cpu().numpy()) if self._backend.sampler.explains else None
        if any(task.constraint for task in self._tasks):
            outputs = torch.cat([input_ids[:, self._column :], scores.argmax(dim=1, keepdim=True)], dim=1).tolist()
            self._wanted.append([row.pop() for row in outputs])
            scores = self._masker.mask(outputs, scores, may_overwrite=self._may_overwrite)
        if shares is not None:
            self._note_odds(int(input_ids[0, -1]))
            allowed = np.asarray((scores[0] > -math.inf).cpu())
            self._odds_of = lambda token: odds_of(token, shares, allowed)
        self._mask_seconds += time.perf_counter() - began
        return scores

    def _note_odds(self, token: int) -> None:
        if self._odds_of is not None:
            self._odds.append(self._odds_of(token))

    def follow(self, sequence: Sequence, tokens: Iterable[int], row: int) -> Steps:
        """Gives the sequence its tokens, and yields it after each one except the last."""
        cursor = sequence.cursor if self._backend.can_go_back else None
        escaper = cursor and Escaper(cursor, sequence.task.inputs.prompt_ids)
        for token in tokens:
            if escaper and escaper.may_rewrite() and escaper.rewrite(self._wanted[sequence.length][row]):
                sequence.is_handed_over = True
                return
            sequence.append(token)
            sequence.held_from = escaper.rewritable_token() if escaper and not sequence.end else None
            if sequence.end:
                return
            yield sequence

    def finished(self, sequence: Sequence, prompt: int) -> Sequence:
        """Adds what only the run knows to a sequence that has had all of its tokens."""
        output = sequence.output
        sequence.was_shortened = any(tuple(output[: len(each)]) == each for each in self._masker.overridden[prompt])
        sequence.odds = self._odds[: len(output)]  # On some devices, transformers takes one step too many.
        sequence.passes, sequence.mask_seconds = min(self._steps, len(output)), self._mask_seconds
        if sequence.is_handed_over:
            return sequence
        if prompt in self._masker.failures:
            sequence.fail(self._masker.failures[prompt])
        elif not sequence.end:
            is_late = time.monotonic() - self._began >= self._backend.settings.max_time
            sequence.finish(End.TIME if is_late else End.CALLER)
        return sequence
