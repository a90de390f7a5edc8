"""One call on a transformers model."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import torch
import transformers

from cfgdecode.arguments import at_least_one
from cfgdecode.decoding.sequences import Inputs, Sequence, Task
from cfgdecode.errors import ArgumentError
from cfgdecode.runtimes.base import Backend, Choice, Question, Runtime, Session, Steps
from cfgdecode.runtimes.transformers import keywords as kinds
from cfgdecode.runtimes.transformers.device_choices import device_chooser
from cfgdecode.runtimes.transformers.model import Model, autocast_of_this_thread, computing, upload
from cfgdecode.runtimes.transformers.sessions import EncoderDecoderSession, UncachedSession
from cfgdecode.runtimes.transformers.their_loop import TheirLoop, generate_keywords


class TorchBackend(Backend):
    """The backend for transformers.

    It is made in the caller's thread, whose autocast then holds wherever the model runs.
    """

    def __init__(
        self,
        runtime: Runtime,
        model: Model,
        shared_session: Callable[[tuple[str, torch.dtype] | None], Session[Any]],
        keywords: Mapping[str, Any],
        seed: int | None,
        *,
        explains: bool,
    ) -> None:
        super().__init__(runtime, kinds.with_config_unpacked(keywords), seed, explains=explains)
        kinds.refuse_what_cannot_be_constrained(self.keywords, self.setting)
        self._model, self._shared_session, self._autocast = model, shared_session, autocast_of_this_thread(model.device)
        beams = self.setting("num_beams")
        self.uses_beams = beams is not None and at_least_one(beams, "num_beams") > 1
        self._others = kinds.in_effect(self.keywords, self.setting)
        self.uses_assistant = not self._others.isdisjoint(kinds.ASSISTING)
        self.can_go_back = not kinds.needs_their_loop(self._others)
        self.shows_every_step = not self._others.isdisjoint(["logits_processor", "prefix_allowed_tokens_fn"])
        self._prepared: WeakKeyDictionary[Sequence, tuple[Any, Any]] = WeakKeyDictionary()

    def setting(self, name: str) -> Any:
        defaults = self.runtime.model.generation_config
        return self.keywords[name] if name in self.keywords else getattr(defaults, name, None)

    def random_seed(self) -> int:
        """A seed from torch's generator, so that `torch.manual_seed` reproduces a sample, as it does for `generate`."""
        return int(torch.randint(2**62, (), device="cpu")) if self.settings.temperature else 0

    def begin(self, inputs: Inputs) -> Inputs:
        if self._model.is_encoder_decoder:
            start = self.setting("decoder_start_token_id")
            if (start := self.setting("bos_token_id") if start is None else start) is None:
                raise ArgumentError("the model has no decoder_start_token_id: pass one")
            inputs = inputs._replace(ids=[start], encoder_ids=inputs.ids)
        forced = self.setting("forced_bos_token_id")
        return inputs._replace(ids=[*inputs.ids, forced]) if forced is not None and len(inputs.ids) == 1 else inputs

    # Choosing between our loop and transformers'

    def session(self, inputs: Inputs) -> Session[Any]:
        if not self._can_be_fed(inputs):
            return UncachedSession(self._model, self._autocast, inputs)
        if self._model.is_encoder_decoder:
            return EncoderDecoderSession(self._model, self._autocast, inputs)
        return self._shared_session(self._autocast)

    def own_loop(self, tasks: list[Task], rows: int, *, is_stream: bool) -> Steps | None:
        model, is_batch = self._model, min(len(tasks), rows) * self.settings.samples > 1
        is_ours = self.can_go_back and all(self._can_be_fed(each.inputs) for each in tasks)
        if is_batch:  # The caller's code may count on a batch whose rows move in step.
            is_ours = is_ours and model.can_be_packed() and self._others.isdisjoint(kinds.CALLERS_CODE)
        if is_ours and not (model.is_encoder_decoder and len(tasks) > 1):
            return None
        loop = TheirLoop(self, model, self._autocast)
        return loop.stream(tasks[0]) if is_stream else loop.run(tasks, 1 if self.uses_assistant else rows)

    def _can_be_fed(self, inputs: Inputs) -> bool:
        is_rescaled = len(inputs.ids) > self._model.length_that_rescales("dynamic")
        return self._model.can_be_fed() and not inputs.media and not is_rescaled

    # In our loop

    def chooser(self, logits: torch.Tensor, questions: list[Question]) -> Callable[[int], Choice]:
        if self._others:
            return lambda index: self._choose_after_processors(logits[index : index + 1], questions[index])
        if is_on_host(logits) or self.sampler.explains:
            return super().chooser(logits.float().cpu().numpy(), questions)
        return device_chooser(logits, questions, self.sampler)

    def _choose_after_processors(self, logits: torch.Tensor, question: Question) -> Choice:
        processors, _ = self._processors_and_criteria(question.sequence)
        with computing(None):
            ids = upload(question.history, self._model.device)[None]
            scores = processors(ids, logits.to(ids.device, torch.float32, copy=True))
            # That setting turns earlier processors' bans into the lowest float.
            if self.setting("remove_invalid_values"):
                scores = scores.masked_fill(scores == torch.finfo(scores.dtype).min, -math.inf)
            return self.sampler.choose(scores[0].float().cpu().numpy().copy(), question)

    def stops(self, sequence: Sequence) -> bool:
        if "stopping_criteria" not in self._others:
            return False
        _, criteria = self._processors_and_criteria(sequence)
        return bool(criteria(upload(sequence.ids, self._model.device)[None], None).any())

    def _processors_and_criteria(self, sequence: Sequence) -> tuple[Any, Any]:
        """The processors and the stopping criteria.

        `generate` makes the processors, and our fake loop just returns them.
        """

        def loop(model: Any, input_ids: torch.Tensor, logits_processor: Any, **_: Any) -> Any:
            return logits_processor

        if sequence not in self._prepared:
            keywords = generate_keywords(self, self._model, [sequence.task])
            keywords |= {"do_sample": False, "num_return_sequences": 1, "stop_strings": None, "tokenizer": None}
            # Other values would bring a warning.
            keywords |= {"temperature": 1.0, "top_k": 50, "top_p": 1.0, "min_p": None}
            criteria = transformers.StoppingCriteriaList(self.keywords.get("stopping_criteria") or ())
            self._prepared[sequence] = self.runtime.model.generate(**keywords, custom_generate=loop), criteria
        return self._prepared[sequence]

    def log_probabilities(self, logits: torch.Tensor, tokens: list[list[int]]) -> list[list[float]]:
        rows = upload([row for row, own in enumerate(tokens) for _ in own], logits.device)
        columns = upload([token for own in tokens for token in own], logits.device)
        found = iter(logits.float().log_softmax(-1)[rows, columns].tolist())
        return [[next(found) for _ in own] for own in tokens]


def is_on_host(logits: torch.Tensor) -> bool:
    return logits.is_cpu
