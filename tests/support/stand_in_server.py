"""A server on 127.0.0.1 with the routes of vLLM or SGLang, cfgdecode's own masks, and a scripted model.

Run as a program, it prints its address, and its model repeats the user's last message.
"""

import json
import math
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from cfgdecode import CfgdecodeError, Vocabulary
from cfgdecode.chat.templates import render_template
from cfgdecode.hosts.serving.grammars import GrammarCache
from cfgdecode.hosts.serving.request import Budget, RequestMatcher
from cfgdecode.hosts.serving.settings import Settings, text_so_far

EOS = "<|stop|>"
SPECIAL = re.compile(r"<[|｜][^\s<>{}'\"]+>|<\w+\|>|<\|\"\|>|\[/?[A-Z_]{4,}\]")
TEMPLATE = (
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|stop|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def echo(prompt):
    return [prompt.rpartition("<|user|>")[2].partition(EOS)[0]]


class Refusal(Exception):
    """Its arguments are the status and the message."""


class StandIn:
    """`lines` are what the model wants to write, the likeliest first, or a function from the prompt to those.

    `requests` has the route, the body and the headers of each. `before(route, body)` may wait, or raise a Refusal.
    Without `tokenizes` it has only OpenAI's routes, and without `enforces` it passes over any grammar.
    """

    def __init__(self, lines=echo, *, kind="vllm", template=TEMPLATE, stops=(), tokenizes=True, enforces=True):
        self.lines, self.kind, self.template, self.tokenizes, self.enforces = lines, kind, template, tokenizes, enforces
        self.requests, self.before, self.context, self.models = [], lambda route, body: None, 8192, ["stand-in"]
        self.special = list(dict.fromkeys([EOS, *stops, *SPECIAL.findall(template), "<|user|>", "<|assistant|>"]))
        self._names = {name: 256 + index for index, name in enumerate(self.special)}
        self._split = re.compile(f"({'|'.join(map(re.escape, self.special))})").split
        self._stop_ids = [self._names[each] for each in (EOS, *stops)]
        tokens = [*[bytes([byte]) for byte in range(256)], *[None] * len(self.special)]
        self._vocabulary = Vocabulary(
            tokens, eos_token_ids=self._stop_ids, token_names=self._names, encode=lambda text: list(text.encode())
        )
        self._grammars = GrammarCache(Settings())
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.stand_in, self.url = self, f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def completions(self):
        return [body for route, body, _ in self.requests if route.endswith("completions")]

    def encode(self, text):
        return [
            x for each in self._split(text) for x in ([self._names[each]] if each in self._names else each.encode())
        ]

    def decode(self, ids):
        return b"".join(bytes([x]) if x < 256 else self.special[x - 256].encode() for x in ids).decode(errors="replace")

    def answer(self, route, body):
        """A JSON object, or the events of a stream. A test's own may also give a function of the handler."""
        self.before(route, body)
        if route == "/v1/models":
            return {"data": [{"id": x, "owned_by": self.kind, "max_model_len": self.context} for x in self.models]}
        if route == "/tokenize" and self.tokenizes:
            return {"tokens": self.encode(body["prompt"] if "prompt" in body else self._render(body))}
        if route == "/detokenize" and self.tokenizes:
            return {"prompt" if self.kind == "vllm" else "text": self.decode(body["tokens"])}
        if route not in ("/v1/completions", "/v1/chat/completions"):
            raise Refusal(404, "Not Found")
        if body.get("echo"):
            return {"choices": [self._scored(ids, index) for index, ids in enumerate(body["prompt"])]}
        prompt = self.encode(self._render(body)) if "messages" in body else body["prompt"]
        if len(prompt) + body.get("max_tokens", 1) > self.context:
            raise Refusal(400, "the context is too short")
        steps, reason = self._write(prompt, body)
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(steps)}
        if not body.get("stream"):
            return {"choices": [self._choice(steps, body) | reason], "usage": usage}
        starts = [index for index, (token, _) in enumerate(steps) if token & 0x1C0 != 0x80]  # Of whole characters.
        pieces = [self._choice(steps[start:end], body) for start, end in zip(starts, [*starts[1:], None], strict=False)]
        return [*[{"choices": [each]} for each in [*pieces, reason]], {"choices": [], "usage": usage}]

    def _render(self, body):
        is_continued = body.get("continue_final_message", False)
        settings = {"add_generation_prompt": body.get("add_generation_prompt", not is_continued)}
        settings |= {
            "continue_final_message": is_continued,
            "tools": body.get("tools"),
            "bos_token": "",
            "eos_token": EOS,
        }
        try:
            return render_template(
                self.template,
                list(map(_for_a_template, body["messages"])),
                settings | body.get("chat_template_kwargs", {}),
            )
        except Exception as error:
            raise Refusal(400, str(error)) from None

    def _wanted(self, prompt):
        lines = self.lines(self.decode(prompt)) if callable(self.lines) else self.lines
        return [self.encode(line + EOS) for line in lines]

    def _scores(self, lines, written):
        scores = np.zeros(len(self._vocabulary))
        for rank, token in enumerate(self.encode(EOS + '"}]0')):
            scores[token] = 10 - rank
        for rank, line in reversed(list(enumerate(lines))):
            if len(written) < len(line) and written == line[: len(written)]:
                scores[line[len(written)]] = 50 - rank
        return scores

    def _write(self, prompt, body):
        """Each token with the scores that it was chosen by, and the fields that say why it has ended."""
        ours = body.get("custom_params" if self.kind == "sglang" else "vllm_xargs")
        source = body.get("ebnf") if self.kind == "sglang" else body.get("structured_outputs", {}).get("grammar")
        limit, after, matcher = body.get("max_tokens", self.context - len(prompt)), text_so_far(ours), None
        # Without a grammar, nothing says how much of the reply the prompt has.
        begun = after if source else "".join(self.decode(prompt).split("<|assistant|>")[1:][-1:])
        steps, lines, written = [], self._wanted(prompt), self.encode(begun.removeprefix("<think>"))
        rng, mask = np.random.default_rng(body.get("seed")), np.zeros((1, len(self._vocabulary) // 32 + 1), np.int32)
        if source and self.enforces:
            try:
                grammar = self._grammars.get("GRAMMAR", source, "flexible")
                budget = Budget(limit, [], 0) if Settings().steers_request(ours) else None
                matcher = RequestMatcher(grammar, self._vocabulary, self._stop_ids, budget, print, after=after)
            except CfgdecodeError as error:
                raise Refusal(400, str(error)) from None
        while len(steps) < limit:
            scores = self._scores(lines, written)
            if matcher:
                matcher.fill_bitmask(mask, 0)
                scores[~np.unpackbits(mask.view(np.uint8), bitorder="little")[: len(scores)].view(bool)] = -np.inf
            token = int(np.argmax(scores + body["temperature"] * rng.gumbel(size=len(scores))))
            assert not matcher or matcher.accept_tokens("", [token])
            steps.append((token, scores))
            written.append(token)
            if token in self._stop_ids:
                return steps, {"finish_reason": "length" if matcher and matcher.was_shortened() else "stop"}
            for stop in body.get("stop", ()):
                if self.decode(written).endswith(stop):
                    return steps[: -len(stop)], {"finish_reason": "stop", "stop_reason": stop}
        return steps, {"finish_reason": "length"}

    def _choice(self, steps, body):
        text = self.decode([token for token, _ in steps if token not in self._stop_ids])
        if "messages" in body:
            return {"delta" if body.get("stream") else "message": {"content": text}}
        if not body.get("logprobs"):
            return {"text": text}
        rows = [(token, scores - np.logaddexp.reduce(scores)) for token, scores in steps]
        top = [
            {self.decode([x]): row[x] for x in np.argsort(-row)[: body["logprobs"]] if row[x] > -math.inf}
            for _, row in rows
        ]
        tokens, own = [self.decode([token]) for token, _ in rows], [row[token] for token, row in rows]
        return {"text": text, "logprobs": {"tokens": tokens, "token_logprobs": own, "top_logprobs": top}}

    def _scored(self, ids, index):
        start = len(ids) - ids[::-1].index(self._names["<|assistant|>"])
        rows = [self._scores(self._wanted(ids), ids[start:end]) for end in range(start, len(ids))]
        own = [row[token] - np.logaddexp.reduce(row) for row, token in zip(rows, ids[start:], strict=True)]
        return {"index": index, "logprobs": {"token_logprobs": [None] * start + own + [0.0]}}


def _for_a_template(message):
    """As the servers do, it takes arguments only as JSON text, and gives the template a dict."""
    calls = message.get("tool_calls", ())
    calls = [{**x, "function": {**x["function"], "arguments": json.loads(x["function"]["arguments"])}} for x in calls]
    return {**message, "content": message.get("content") or ""} | ({"tool_calls": calls} if calls else {})


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # A client may leave at any time.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self):
        stand_in, data = self.server.stand_in, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(data or "{}")
        stand_in.requests.append((self.path, body, self.headers))
        try:
            status, reply = 200, stand_in.answer(self.path, body)
        except Refusal as refusal:
            status, reply = refusal.args[0], {"error": {"message": refusal.args[1]}}
        if callable(reply):
            reply(self)
        else:
            self.send_json(status, reply)

    def send_json(self, status, reply):
        is_stream = isinstance(reply, list)
        text = (
            "".join(f"data: {x}\n\n" for x in [*map(json.dumps, reply), "[DONE]"]) if is_stream else json.dumps(reply)
        )
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    with StandIn() as server:
        server.before = lambda route, body: server.requests.clear()
        print(server.url, flush=True)
        threading.Event().wait()
