"""`Tools` and `Reasoning` in a model's format, for a caller who decodes with a logits processor or a `Matcher`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from cfgdecode import runtimes
from cfgdecode.chat.prompts import Formatter, Prompter
from cfgdecode.chat.tokenizers import TokenizerFormatter
from cfgdecode.chat.turns.binding import ModelFormat, names_of
from cfgdecode.errors import ArgumentError, ArgumentTypeError
from cfgdecode.formats.reasoning import Reasoning, after_prompt
from cfgdecode.formats.tools import Tools, after_thinking
from cfgdecode.vocabulary import Vocabulary, of_mlx_tokenizer

G = TypeVar("G", Tools, Reasoning)


def for_tokenizer(grammar: G, tokenizer: Any, /, *, chat_template: Mapping[str, Any] | None = None) -> G:
    """The grammar that a `Generator` would enforce and read, after a user's message under this model's chat template.

    `tokenizer` is a tokenizer or a processor of transformers, a tokenizer of mlx-lm, or a `llama_cpp.Llama`.
    `chat_template` has the variables that the prompt is rendered with, such as {"enable_thinking": False}.
    """
    if not isinstance(grammar, Tools | Reasoning):
        raise ArgumentTypeError(f"the grammar must be Tools or a Reasoning; got {type(grammar).__name__}")
    if not isinstance(chat_template, Mapping | None):
        raise ArgumentTypeError(f"chat_template must be a dict of variables; got {type(chat_template).__name__}")
    formatter, vocabulary = _formatter_and_vocabulary(tokenizer)
    if not formatter.has_template:
        raise ArgumentError(f"the model has no chat template to read a format from; set {formatter.where_template_is}")
    prompter = Prompter(formatter, chat_template or True)
    prompter.encode([{"role": "user", "content": "Hello."}])  # This reports any error that the template raises.
    model = ModelFormat(prompter, names_of(vocabulary.eos_token_ids, vocabulary))
    if isinstance(grammar, Tools):
        tools = model.tools(grammar)
        thinking = model.thinking_before(tools)
        thinking = thinking and after_prompt(thinking, model.end_of_prompt(), "")
        return after_thinking(tools, thinking) if thinking else tools
    if (settled := after_prompt(model.reasoning(grammar), model.end_of_prompt(), "")) is None:
        raise ArgumentError(
            "the chat template ends the thinking in the prompt, so the model writes only the answer. Use the answer's "
            'own grammar, or turn thinking on with a variable, such as chat_template={"enable_thinking": True}'
        )
    return settled


def _formatter_and_vocabulary(tokenizer: Any) -> tuple[Formatter, Vocabulary]:
    if hasattr(tokenizer, "n_vocab") and hasattr(tokenizer, "metadata"):
        runtime = runtimes.runtime_for(tokenizer, None)
        return runtime.formatter, runtime.vocabulary()
    if not hasattr(tokenizer, "apply_chat_template"):
        raise ArgumentTypeError(
            "the tokenizer must be one of transformers or mlx-lm, a processor, or a llama_cpp.Llama; "
            f"got {type(tokenizer).__name__}"
        )
    processor = tokenizer if hasattr(tokenizer, "image_processor") or hasattr(tokenizer, "feature_extractor") else None
    tokenizer = getattr(processor, "tokenizer", tokenizer)
    return TokenizerFormatter(tokenizer, processor, ""), of_mlx_tokenizer(tokenizer)
