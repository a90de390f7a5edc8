"""Constrained generation with a transformers model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, TypeVar, overload

from cfgdecode.errors import ArgumentError, ArgumentTypeError, BatchError, CfgdecodeError
from cfgdecode.formats.reasoning import Reasoning
from cfgdecode.formats.tools import ToolReply, Tools
from cfgdecode.frontends.composition.nodes import checked_flag
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.extras import needs_transformers

with needs_transformers("Generator"):
    from cfgdecode.generation.batches import run_in_batches
    from cfgdecode.generation.explanation import Explanation
    from cfgdecode.generation.labels import label_probabilities, label_texts
    from cfgdecode.generation.loading import load
    from cfgdecode.generation.options import Options, at_least_one, vocabulary_and_stop_ids
    from cfgdecode.generation.outcomes import numbered, shortened_among, values_or_raise, warn_of_shortening
    from cfgdecode.generation.outputs import Output
    from cfgdecode.generation.prompts import ChatTemplate, Inputs, Prompt, Prompter, is_chat, tokenizer_of
    from cfgdecode.generation.recording import RecordedRun
    from cfgdecode.generation.requests import Request, plan, plan_prompt
    from cfgdecode.generation.run import Run
    from cfgdecode.generation.seeds import Seed
    from cfgdecode.generation.stream import Stream

T = TypeVar("T")
OnLimit = Literal["warn", "raise"]


class Generator:
    """Has a model write text of a `Grammar`, or an instance of a Python type.

    In place of the tokenizer it takes a multimodal processor, and then chat messages with images.
    """

    def __init__(self, model: Any, tokenizer: Any) -> None:
        if not hasattr(model, "generate") or not hasattr(model, "generation_config"):
            raise ArgumentTypeError(
                f"model must be a transformers model that can generate; got {type(model).__name__}. "
                "To load one by name, use Generator.from_pretrained"
            )
        self.model, self.tokenizer = model, tokenizer_of(tokenizer)
        self._processor = None if self.tokenizer is tokenizer else tokenizer
        vocabulary_and_stop_ids(model, self.tokenizer, None)  # A tokenizer that cannot be read is refused now.

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], **model_kwargs: Any) -> Generator:
        """Loads a decoder or an encoder-decoder, and its tokenizer. The keywords go to the model's loader.

        Unless they have a `dtype`, one is chosen that is quick on the model's device.
        """
        return cls(*load(name, model_kwargs))

    @overload
    def __call__(self, prompt: Prompt, output_type: Reasoning, **keywords: Any) -> Any: ...
    @overload
    def __call__(self, prompt: Prompt, output_type: Tools, **keywords: Any) -> ToolReply: ...
    @overload
    def __call__(self, prompt: Prompt, output_type: Grammar | None = None, **keywords: Any) -> str: ...
    @overload
    def __call__(self, prompt: Prompt, output_type: type[T], **keywords: Any) -> T: ...
    @overload
    def __call__(self, prompt: Prompt, output_type: Any, **keywords: Any) -> Any: ...

    def __call__(
        self,
        prompt: Prompt,
        output_type: Any = None,
        *,
        max_new_tokens: int | None = None,
        on_limit: OnLimit | None = None,
        seed: int | None = None,
        chat_template: ChatTemplate = True,
        return_reasoning: bool = False,
        draft: bool = True,
        canonical: bool = True,
        prefix: str = "",
        describe: bool = True,
        **keywords: Any,
    ) -> Any:
        """A str for a `Grammar` or for None, and an instance for a type. Other keywords go to `model.generate`.

        `max_new_tokens` defaults to 4,096, or the room in the model's context. If the model has not finished by then,
        `OutputCutOff` is raised, and free text is returned as far as it got. `on_limit="raise"` raises for free text
        too. `on_limit="warn"` steers the output to a valid end in time, in which values may be made up, and warns.
        `chat_template` is False to use a str prompt as it is, or a dict of variables for the template.
        `Tools` give a `ToolReply`. A `Reasoning` gives its answer, or with `return_reasoning` (answer, reasoning).
        `draft=False` takes a forward pass for each token, for the same text. `canonical` is that of a `Matcher`.
        The output begins with `prefix`, and the result is the whole.
        With `describe`, a chat is told the keys, types and limits of a type or a schema, and any tools that it lacks.
        """
        options = Options(self.model, self.tokenizer, max_new_tokens, on_limit, seed, draft, canonical, keywords)
        request = self._plan(options, prompt, Output.of(output_type, return_reasoning, prefix, describe), chat_template)
        run = Run(self.model, options, [request])
        with self._seeded(options):
            run.generate()
        try:
            value = run.outcome(0).value
        except BatchError:  # Some of several sequences failed, and the others are in its results.
            run.warn_if_shortened()
            raise
        run.warn_if_shortened()
        return value

    def stream(
        self,
        prompt: Prompt,
        output_type: Any = None,
        *,
        max_new_tokens: int | None = None,
        on_limit: OnLimit | None = None,
        seed: int | None = None,
        chat_template: ChatTemplate = True,
        return_reasoning: bool = False,
        draft: bool = True,
        canonical: bool = True,
        prefix: str = "",
        describe: bool = True,
        **keywords: Any,
    ) -> Stream:
        """As a call, but the text comes piece by piece."""
        options = Options(self.model, self.tokenizer, max_new_tokens, on_limit, seed, draft, canonical, keywords)
        if options.uses_beams or options.sequences_per_prompt > 1:
            raise ArgumentError("a stream follows one sequence: num_beams and num_return_sequences must be 1")
        request = self._plan(options, prompt, Output.of(output_type, return_reasoning, prefix, describe), chat_template)
        return Stream(Run(self.model, options, [request]), self.model.device)

    def batch(
        self,
        prompts: Iterable[Prompt],
        output_type: Any = None,
        *,
        batch_size: int = 8,
        progress: bool = True,
        max_new_tokens: int | None = None,
        on_limit: OnLimit | None = None,
        seed: int | None = None,
        chat_template: ChatTemplate = True,
        return_reasoning: bool = False,
        draft: bool = True,
        canonical: bool = True,
        prefix: str = "",
        describe: bool = True,
        **keywords: Any,
    ) -> list[Any]:
        """A result for each prompt. `output_type` is one for all, or a list with one for each.

        If some prompts fail, the others are still run, and `BatchError.results` has what each one gave.
        """
        if isinstance(prompts, set | frozenset):
            raise ArgumentTypeError("prompts must be a list: a set has no order to give the results in")
        if isinstance(prompts, str | bytes | Mapping) or is_chat(prompts) or not isinstance(prompts, Iterable):
            raise ArgumentTypeError("prompts must be a list of prompts; for a single one, call the generator")
        batch_size = at_least_one(batch_size, "batch_size")
        options = Options(self.model, self.tokenizer, max_new_tokens, on_limit, seed, draft, canonical, keywords)
        planned = self._plan_each(
            options, list(prompts), output_type, chat_template, return_reasoning, prefix, describe
        )
        requests = {index: each for index, each in enumerate(planned) if isinstance(each, Request)}
        with self._seeded(options):
            ran = run_in_batches(self.model, options, requests, batch_size, progress=progress)
        outcomes = [each if isinstance(each, Exception) else ran[index] for index, each in enumerate(planned)]
        if shortened := shortened_among(outcomes):
            limit = max(requests[index].new_tokens for index in shortened)
            subject = f"the output for {numbered('prompt', shortened)}"
            warn_of_shortening(subject, shortened, limit, fills_context=limit < options.max_new_tokens)
        return values_or_raise(outcomes, "prompt")

    def classify(self, prompt: Prompt, labels: Any, *, chat_template: ChatTemplate = True) -> dict[Any, float]:
        """The probability of each label as the model's whole answer, likeliest first. They add up to 1.

        `labels` are strings, a `Literal` or an `Enum`, whose members are then the keys.
        """
        texts = label_texts(labels)
        options = Options(self.model, self.tokenizer, None, None, None, False, False, {})
        prompter = self._prompter(chat_template)
        return label_probabilities(self.model, options, prompter.encode(prompter.checked(prompt)), texts)

    def explain(
        self,
        prompt: Prompt,
        output_type: Any = None,
        *,
        max_new_tokens: int | None = None,
        on_limit: OnLimit | None = None,
        seed: int | None = None,
        chat_template: ChatTemplate = True,
        return_reasoning: bool = False,
        draft: bool = True,
        canonical: bool = True,
        prefix: str = "",
        describe: bool = True,
        **keywords: Any,
    ) -> Explanation:
        """As a call, but it also tells what the model wanted at each step. It makes a pass for every token."""
        checked_flag(draft, "draft")
        options = Options(self.model, self.tokenizer, max_new_tokens, on_limit, seed, False, canonical, keywords)
        if options.uses_beams or options.uses_assistant or options.sequences_per_prompt > 1:
            raise ArgumentError("an explanation follows one sequence, with no beams, assistant or prompt lookup")
        request = self._plan(options, prompt, Output.of(output_type, return_reasoning, prefix, describe), chat_template)
        run = RecordedRun(self.model, options, request)
        with self._seeded(options):
            run.generate()
        run.warn_if_shortened()
        return run.explanation()

    def _plan(self, options: Options, prompt: Prompt, output: Output, chat_template: ChatTemplate) -> Request:
        return plan_prompt(self.model, options, self._prompter(chat_template), prompt, output)

    def _prompter(self, chat_template: ChatTemplate) -> Prompter:
        return Prompter(self._processor or self.tokenizer, chat_template)

    def _plan_each(
        self,
        options: Options,
        prompts: list[Prompt],
        output_type: Any,
        chat_template: ChatTemplate,
        return_reasoning: bool,
        prefix: str,
        describe: bool,
    ) -> list[Request | Exception]:
        # A fault that all prompts share is no one prompt's failure, so it is looked for first.
        self._prompter(chat_template)
        shared = None
        if not isinstance(output_type, list | tuple):
            shared = Output.of(output_type, return_reasoning, prefix, describe)
            plan(self.model, options, Inputs([]), shared.shortest())
        elif len(output_type) != len(prompts):
            raise ArgumentError(f"there are {len(prompts)} prompts but {len(output_type)} output types")
        planned: list[Request | Exception] = []
        for index, prompt in enumerate(prompts):
            try:
                output = shared or Output.of(output_type[index], return_reasoning, prefix, describe)
                planned.append(self._plan(options, prompt, output, chat_template))
            except CfgdecodeError as error:
                planned.append(error)
        return planned

    def _seeded(self, options: Options) -> AbstractContextManager[None]:
        return nullcontext() if options.seed is None else Seed(options.seed, self.model.device)
