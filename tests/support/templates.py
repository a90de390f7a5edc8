"""Real chat templates, read from the installed trl package, and a scripted model that runs under any template."""

import functools
import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest
from scripted import _Runtime, _Session

from cfgdecode import Generator, Vocabulary
from cfgdecode.chat.templates import render_template
from cfgdecode.decoding.sequences import Inputs
from cfgdecode.generation.calls import Memories

EOS = "<|stop|>"
# What a template's own tokenizer would probably have as special tokens.
SPECIAL = re.compile(r"<[|｜][^\s<>{}'\"]+>|<\w+\|>|<\|\"\|>|\[/?[A-Z_]{4,}\]|</?s>|<(?:start|end)_of_turn>")


@functools.cache
def real_templates():
    """The source of each, by name. trl is found and not imported, since its dependencies are not installed."""
    folder = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
    paths = sorted(path for path in folder.glob("*.jinja") if "_training" not in path.stem)
    return {path.stem: path.read_text("utf-8") for path in paths}


def each_real_template(test):
    """Gives the test each `name`. The scope runs a module's tests template by template, so each is compiled once."""
    return pytest.mark.parametrize("name", sorted(real_templates()), scope="module")(test)


class _TemplateSession(_Session):
    def compute(self, pieces):
        rows = []
        for state, ids, wanted, _ in pieces:
            before, state.seen = len(state.seen), state.seen + ids
            rows += [self._runtime.scores(state.seen[: before + index + 1]) for index in wanted]
        return np.array(rows, np.float32).reshape(-1, len(self._runtime.tokens))


class _TemplateRuntime(_Runtime):
    """It has a token for each byte, and one for each special token that the template names."""

    def __init__(self, source, stops):
        self.source, self.lines, self.start, self.prompt = source, [], None, None
        self.special = list(dict.fromkeys([EOS, *stops, *SPECIAL.findall(source)]))
        self.tokens = [*[bytes([byte]) for byte in range(256)], *[None] * len(self.special)]
        self.names = {name: 256 + index for index, name in enumerate(self.special)}
        self._names_pattern = re.compile(f"({'|'.join(map(re.escape, self.special))})")
        stop_ids = [self.names[each] for each in (EOS, *stops)]
        self._vocabulary = Vocabulary(
            self.tokens, eos_token_ids=stop_ids, token_names=self.names, encode=lambda text: list(text.encode())
        )
        super().__init__(None, keeps_cache=False)

    def vocabulary(self):
        return self._vocabulary

    def clear_cache(self):
        self._session = _TemplateSession(self)

    def encode_text(self, text):
        pieces = self._names_pattern.split(text)
        return [token for each in pieces for token in ([self.names[each]] if each in self.names else each.encode())]

    def decode(self, ids):
        return b"".join(self.tokens[each] or self.special[each - 256].encode() for each in ids).decode(errors="replace")

    def render(self, chat, settings):
        return render_template(self.source, chat, {"bos_token": "", "eos_token": EOS, **settings})

    def encode_chat(self, chat, settings):
        return Inputs(self.encode_text(self.render(chat, settings)))

    def scores(self, ids):
        scores, written = np.zeros(len(self.tokens)), ids[self.start :]
        for rank, token in enumerate(self.encode_text(EOS + '"}]0')):
            scores[token] = 10 - rank
        for rank, line in enumerate(self.lines):
            if len(written) < len(line) and written == line[: len(written)]:
                scores[line[len(written)]] = max(scores[line[len(written)]], 50 - 5 * rank)
        return scores


class Actor(Generator):
    """Under the template `source`, it writes the first of `lines` that the masks allow. Anywhere else it ends soon.

    `stops` names the tokens that end its turn. After a call, `prompt` is the text that it was given.
    """

    def __init__(self, source, *lines, stops=()):
        self._runtime, self._memories, self.lines = _TemplateRuntime(source, stops), Memories(), lines

    def _call(self, options, prompt, output_type):
        call, runtime = super()._call(options, prompt, output_type), self._runtime
        ids = call.requests[0].task.inputs.ids
        runtime.start, self.prompt = len(ids), runtime.decode(ids)
        runtime.lines = [runtime.encode_text(line + EOS) for line in self.lines]
        return call
