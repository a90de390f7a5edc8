"""Constrained generation with a model on transformers, llama.cpp or MLX, or behind a server."""

from __future__ import annotations

import asyncio
import copy
import os
import threading
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from cfgdecode import runtimes
from cfgdecode.arguments import at_least_one, checked_flag
from cfgdecode.chat.history import rewriter
from cfgdecode.chat.prompts import ChatTemplate, Prompt
from cfgdecode.decoding.sequences import Sequence
from cfgdecode.errors import ArgumentError, OutputError
from cfgdecode.formats.reasoning import Reasoning
from cfgdecode.formats.replies import ToolReply
from cfgdecode.formats.tools import Tools
from cfgdecode.generation.batches import listed_prompts, run_batch
from cfgdecode.generation.calls import Call, Memories
from cfgdecode.generation.causes import explanation_of
from cfgdecode.generation.explanation import Explanation
from cfgdecode.generation.labels import as_probabilities, label_probabilities, label_texts
from cfgdecode.generation.openings import ready_for_answer
from cfgdecode.generation.options import OnLimit, Options
from cfgdecode.generation.requests import plan_prompt
from cfgdecode.generation.results import Result
from cfgdecode.generation.stream import Stream
from cfgdecode.generation.threads import in_thread, is_on_event_loop, left_if_cancelled, own_thread
from cfgdecode.grammar import Grammar
from cfgdecode.runtimes.base import Runtime

if TYPE_CHECKING:  # These modules need the openai package, so they are imported only when a server is used.
    from cfgdecode.generation.server.calls import ServerCall
    from cfgdecode.generation.server.requests import ServerOptions
    from cfgdecode.runtimes.server.completions import Server

T = TypeVar("T")


class Generator:
    """Has a model write text of a `Grammar`, or an instance of a Python type. It may be used from any thread.

    `model` is a transformers model or one of mlx-lm, with its tokenizer, or else a `llama_cpp.Llama` alone.
    With transformers, a multimodal processor in place of the tokenizer lets chat messages have images.
    """

    def __init__(self, model: Any, tokenizer: Any = None) -> None:
        runtime = runtimes.runtime_for(model, tokenizer)
        runtime.vocabulary()  # A tokenizer that cannot be read is refused now.
        self._runtime: Runtime | Server = runtime
        self._given_tokenizer, self._memories = tokenizer, Memories()

    @classmethod
    def from_pretrained(
        cls, name: str | os.PathLike[str], *, runtime: str | None = None, **model_kwargs: Any
    ) -> Generator:
        """Loads a model and its tokenizer. The keywords go to the runtime's loader.

        `runtime` is "transformers", "llama.cpp" or "mlx". By default a GGUF file runs on llama.cpp, and any other model
        on transformers, in a `dtype` that is quick on its device.
        """
        return cls(*runtimes.load(name, runtime, model_kwargs))

    @classmethod
    def from_server(
        cls,
        base_url: str,
        model: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 600,
        max_retries: int = 2,
    ) -> Generator:
        """A generator for a vLLM or SGLang server that runs cfgdecode. Nothing is sent before the first call.

        `model` defaults to the server's only one, and `api_key` to the variable CFGDECODE_API_KEY. `timeout`, in
        seconds, and `max_retries` are those of the openai client, for each request.
        """
        generator = object.__new__(cls)
        generator._runtime = runtimes.connect(base_url, model, api_key, timeout, max_retries)
        generator._given_tokenizer = None
        return generator

    @property
    def model(self) -> Any:
        """The model, or for a server its name."""
        return self._runtime.model

    @property
    def tokenizer(self) -> Any:
        """The tokenizer. It is None for a `Llama`, which tokenizes by itself, and for a server."""
        return self._runtime.tokenizer

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._runtime, Runtime):
            return type(self), (self.model, self._given_tokenizer)
        own = self._runtime.connection  # A pickle may be written to a disk, so the API key is left out.
        return partial(type(self).from_server, timeout=own.timeout, max_retries=own.max_retries), (
            own.url,
            own.given_model,
        )

    def clear_cache(self) -> None:
        """Frees what is kept of earlier prompts and outputs."""
        self._runtime.clear_cache()
        self._memories = Memories()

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
        retries: int | None = None,
        context: Any = None,
        **keywords: Any,
    ) -> Any:
        """A str for a `Grammar` or for None, and an instance for a type. Other keywords go to the runtime.

        `max_new_tokens` defaults to 4,096, or the room in the model's context. If the model has not finished by then,
        `OutputCutOff` is raised, and free text is returned as far as it got. `on_limit="raise"` raises for free text
        too. `on_limit="warn"` steers the output to a valid end in time, in which values may be made up, and warns.
        `chat_template` is False to use a str prompt as it is, or a dict of variables for the template.
        `Tools` give a `ToolReply`. A `Reasoning` gives its answer, or with `return_reasoning` (answer, reasoning).
        `draft=False` takes a forward pass for each token, for the same text. `canonical` is that of a `Matcher`.
        The output begins with `prefix`, and the result is the whole.
        With `describe`, a chat is told the keys, types and limits of a type or a schema, and any tools that it lacks.
        A failed check sends the model back up to `retries` times, 8 by default. If `retries` is given, so does a type's
        or a tool's own validator. `context` goes to Pydantic's validators.
        """
        ours = max_new_tokens, on_limit, seed, chat_template, return_reasoning, draft, canonical, prefix, describe
        call = self._call(self._options(keywords, *ours, retries, context), prompt, output_type)
        call.run()
        return call.only_outcome()

    @overload
    def run(self, prompt: Prompt, output_type: Reasoning, **keywords: Any) -> Result[Any]: ...
    @overload
    def run(self, prompt: Prompt, output_type: Tools, **keywords: Any) -> Result[ToolReply]: ...
    @overload
    def run(self, prompt: Prompt, output_type: Grammar | None = None, **keywords: Any) -> Result[str]: ...
    @overload
    def run(self, prompt: Prompt, output_type: type[T], **keywords: Any) -> Result[T]: ...
    @overload
    def run(self, prompt: Prompt, output_type: Any, **keywords: Any) -> Result[Any]: ...

    def run(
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
        retries: int | None = None,
        context: Any = None,
        **keywords: Any,
    ) -> Any:
        """As a call, but it gives a `Result`, which also has the text and the counts of tokens."""
        ours = max_new_tokens, on_limit, seed, chat_template, return_reasoning, draft, canonical, prefix, describe
        call = self._call(self._options(keywords, *ours, retries, context), prompt, output_type)
        call.run()
        return call.only_outcome(as_result=True)

    @overload
    async def acall(self, prompt: Prompt, output_type: Reasoning, **keywords: Any) -> Any: ...
    @overload
    async def acall(self, prompt: Prompt, output_type: Tools, **keywords: Any) -> ToolReply: ...
    @overload
    async def acall(self, prompt: Prompt, output_type: Grammar | None = None, **keywords: Any) -> str: ...
    @overload
    async def acall(self, prompt: Prompt, output_type: type[T], **keywords: Any) -> T: ...
    @overload
    async def acall(self, prompt: Prompt, output_type: Any, **keywords: Any) -> Any: ...

    async def acall(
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
        retries: int | None = None,
        context: Any = None,
        **keywords: Any,
    ) -> Any:
        """As a call, but the model runs in a thread. Cancelling the task stops it."""
        ours = max_new_tokens, on_limit, seed, chat_template, return_reasoning, draft, canonical, prefix, describe
        options, is_cancelled = self._options(keywords, *ours, retries, context), threading.Event()
        is_local = isinstance(options, Options)

        def plan() -> Call | ServerCall:
            return self._call(options, prompt, output_type)

        def work() -> Call | ServerCall:
            call = planned or plan()
            with closing(call.steps(is_stream=options.follows_one_sequence or not is_local)) as steps:
                while not is_cancelled.is_set() and next(steps, None):
                    pass
            return call

        thread = own_thread()
        try:
            planned = None if is_local else await left_if_cancelled(thread, plan)
            return (await in_thread(thread, work, is_cancelled.set)).only_outcome()
        except asyncio.CancelledError:
            is_cancelled.set()
            raise
        finally:
            thread.shutdown(wait=not is_cancelled.is_set())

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
        retries: int | None = None,
        context: Any = None,
        **keywords: Any,
    ) -> Stream:
        """As a call, but the text comes piece by piece."""
        ours = max_new_tokens, on_limit, seed, chat_template, return_reasoning, draft, canonical, prefix, describe
        options = self._options(keywords, *ours, retries, context)
        if not options.follows_one_sequence:
            raise ArgumentError("a stream follows one sequence: num_beams and num_return_sequences must be 1")
        # Planning asks a server for the prompt's tokens, and no event loop may wait for that.
        if is_deferred := not isinstance(options, Options) and is_on_event_loop():
            prompt = copy.deepcopy(prompt)  # The caller may change its messages meanwhile.
        return Stream(lambda: self._call(options, prompt, output_type), is_deferred=is_deferred)

    def batch(
        self,
        prompts: Iterable[Prompt],
        output_type: Any = None,
        *,
        batch_size: int = 8,
        progress: bool = True,
        results: bool = False,
        max_new_tokens: int | None = None,
        on_limit: OnLimit | None = None,
        seed: int | None = None,
        chat_template: ChatTemplate = True,
        return_reasoning: bool = False,
        draft: bool = True,
        canonical: bool = True,
        prefix: str = "",
        describe: bool = True,
        retries: int | None = None,
        context: Any = None,
        **keywords: Any,
    ) -> list[Any]:
        """A value for each prompt, or with `results` a `Result`. `output_type` is one for all, or a list.

        If some prompts fail, the others are still run, and `BatchError.results` has what each one gave.
        """
        ours = max_new_tokens, on_limit, seed, chat_template, return_reasoning, draft, canonical, prefix, describe
        prompts, rows = listed_prompts(prompts), at_least_one(batch_size, "batch_size")
        options, results = self._options(keywords, *ours, retries, context), checked_flag(results, "results")
        if not isinstance(options, Options):
            from cfgdecode.generation.server import calls

            return calls.run_batch(options, prompts, output_type, rows=rows, progress=progress, results=results)
        return run_batch(options, prompts, output_type, self._memories, rows=rows, progress=progress, results=results)

    def classify(self, prompt: Prompt, labels: Any, *, chat_template: ChatTemplate = True) -> dict[Any, float]:
        """The probability of each label as the model's whole answer, likeliest first. They add up to 1.

        `labels` are strings, a `Literal` or an `Enum`, whose members are then the keys.
        """
        texts, options = label_texts(labels), self._options({}, seed=0, chat_template=chat_template, describe=False)
        if not isinstance(options, Options):
            from cfgdecode.generation.server.calls import label_scores

            return as_probabilities(texts, label_scores(options, prompt, list(texts.values())))
        checked = options.prompter.checked(prompt)
        if not isinstance(checked, str):
            checked = rewriter(options.prompter, checked)(checked)
        inputs = options.backend.begin(options.prompter.encode(checked))
        return label_probabilities(options, ready_for_answer(options, inputs), texts)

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
        retries: int | None = None,
        context: Any = None,
        **keywords: Any,
    ) -> Explanation:
        """As a call, but it also tells what the model wanted at each step."""
        ours = max_new_tokens, on_limit, seed, chat_template, return_reasoning, draft, canonical, prefix, describe
        if not isinstance(self._runtime, Runtime):
            raise ArgumentError("a server cannot explain, since it does not tell what the mask ruled out")
        options = Options(self._runtime, keywords, *ours, retries, context, explains=True)
        if not options.follows_one_sequence or options.backend.uses_assistant:
            raise ArgumentError("an explanation follows one sequence, with no beams, assistant or prompt lookup")
        call, seen = self._call(options, prompt, output_type), set[Sequence]()
        call.run(after_step=seen.add)
        try:
            outcome = call.only_outcome()
        except OutputError as error:
            outcome = error
        return explanation_of(seen.pop(), outcome)

    def _options(self, keywords: dict[str, Any], *ours: Any, **named: Any) -> Options | ServerOptions:
        if isinstance(self._runtime, Runtime):
            return Options(self._runtime, keywords, *ours, **named)
        from cfgdecode.generation.server.requests import ServerOptions

        return ServerOptions(self._runtime, keywords, *ours, **named)

    @overload
    def _call(self, options: Options, prompt: Prompt, output_type: Any) -> Call: ...
    @overload
    def _call(self, options: ServerOptions, prompt: Prompt, output_type: Any) -> ServerCall: ...

    def _call(self, options: Options | ServerOptions, prompt: Prompt, output_type: Any) -> Call | ServerCall:
        if not isinstance(options, Options):
            from cfgdecode.generation.server.calls import ServerCall

            return ServerCall(options, prompt, options.output(output_type))
        return Call(options, {0: plan_prompt(options, prompt, options.output(output_type))}, self._memories)
