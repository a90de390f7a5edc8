"""HTTP requests to one server, and what it says of its model. No error from here holds the API key."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import openai

from cfgdecode.errors import ArgumentError, ArgumentTypeError, ServerError
from cfgdecode.runtimes.server.events import EventReader

KEY_VARIABLE = "CFGDECODE_API_KEY"
_LONGEST_MESSAGE = 2000
_ANY_JSON: Any = object  # The client's own models take longer to build than a short request takes.
NO_SUCH_ROUTE = 403, 404, 405, 501  # A gateway may forbid the routes that it does not pass on.


class ServedModel(NamedTuple):
    name: str
    kind: str | None  # "vllm" or "sglang", if the server says.
    context_length: int | None


class Connection:
    """A connection that any thread may use. The openai client retries what is worth retrying."""

    def __init__(self, base_url: str, model: str | None, api_key: str | None, timeout: float, max_retries: int) -> None:
        if not isinstance(model, str | None):
            raise ArgumentTypeError(f"model must be a name; got {type(model).__name__}")
        self.url, self.given_model, self.timeout, self.max_retries = _checked_url(base_url), model, timeout, max_retries
        self._key = _checked_key(os.environ.get(KEY_VARIABLE, "") if api_key is None else api_key)
        self._clients = {os.getpid(): self._new_client()}
        self._model: ServedModel | None = None

    @property
    def _client(self) -> openai.OpenAI:
        """This process's client. A forked process that used its parent's connections would get the wrong replies."""
        return self._clients.get(os.getpid()) or self._clients.setdefault(os.getpid(), self._new_client())

    @property
    def root(self) -> str:
        """The base URL for the routes that are not part of OpenAI's API."""
        return self.url.removesuffix("/v1")

    def model(self) -> ServedModel:
        """The model that the server runs. The first answer is remembered."""
        if self._model is None:
            self._model = self._find_model()
        return self._model

    def forget_model(self) -> None:
        self._model = None

    def post(self, url: str, body: Mapping[str, Any]) -> dict[str, Any]:
        with self._as_server_errors():
            return self._an_object(self._client.post(url, body=body, cast_to=_ANY_JSON))

    def events(self, url: str, body: Mapping[str, Any]) -> Generator[dict[str, Any], None, None]:
        """Yields a stream's events, and an empty one for a pause. Closing the generator stops the server's work."""
        # The reader shuts its connection down, so no other request may share it.
        options: Any = {"stream_cls": openai.Stream[object], "options": {"headers": {"Connection": "close"}}}
        reader = EventReader(partial(self._client.post, url, body=body, cast_to=_ANY_JSON, stream=True, **options))
        with self._as_server_errors(), closing(reader.events()) as events:
            yield from map(self._an_object, events)

    def error(self, what: str, status: int | None = None) -> ServerError:
        """`what` completes "the server at ..."."""
        message = f"the server at {self.url} {what}"
        return ServerError((message.replace(self._key, "***") if self._key else message)[:_LONGEST_MESSAGE], status)

    def _new_client(self) -> openai.OpenAI:
        """A client that does not send this server the key and the headers that are set for OpenAI's own service."""
        key, custom = self._key or "none", os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        names = ["OpenAI-Organization", "OpenAI-Project", *[x.partition(":")[0].strip() for x in custom if ":" in x]]
        headers: Any = dict.fromkeys(names, openai.omit) | {"Authorization": f"Bearer {key}"}
        return openai.OpenAI(
            base_url=self.url, api_key=key, timeout=self.timeout, max_retries=self.max_retries, default_headers=headers
        )

    def _find_model(self) -> ServedModel:
        try:
            with self._as_server_errors():
                listed = self._an_object(self._client.get("/models", cast_to=_ANY_JSON)).get("data")
        except ServerError as error:
            if error.status not in ((404,) if self.given_model is None else NO_SUCH_ROUTE):
                raise
            listed = None
        listed = listed if isinstance(listed, list) else []
        models = {str(each.get("id")): each for each in listed if isinstance(each, dict)}
        if self.given_model is None and not models:
            raise self.error("lists no models: check that the address ends in /v1, or pass model", 404)
        # An adapter is listed too, with the model as its parent.
        bases = [name for name, each in models.items() if not each.get("parent")]
        if self.given_model is None and len(bases) != 1:
            raise self.error(f"has {len(bases)} models, so pass one as model: {', '.join(bases)}")
        name = bases[0] if self.given_model is None else self.given_model
        about = models.get(name) or next(iter(models.values()), {})
        kind = about.get("owned_by")
        length = about.get("max_model_len") or models.get(str(about.get("parent")), {}).get("max_model_len")
        return ServedModel(name, kind if kind in ("vllm", "sglang") else None, length if type(length) is int else None)

    def _an_object(self, reply: Any) -> dict[str, Any]:
        if not isinstance(reply, dict):
            raise self.error(f"gave a reply that is no JSON object: {str(reply)!r}", 200)
        return reply

    @contextmanager
    def _as_server_errors(self) -> Iterator[None]:
        """Turns the client's errors into `ServerError`. They are not kept as the cause, since they hold the API key."""
        try:
            yield
        except openai.APIStatusError as error:
            hint = f". Pass its key as api_key, or set {KEY_VARIABLE}" if error.status_code == 401 else ""
            raise self.error(f"answered {error.status_code}: {_message_of(error)}{hint}", error.status_code) from None
        except openai.APITimeoutError:
            raise self.error(f"gave no answer within {self.timeout:g} seconds") from None
        except openai.APIConnectionError as error:
            raise self.error(f"cannot be reached, or broke the connection: {error.__cause__ or error}") from None
        except openai.APIError as error:
            raise self.error(f"failed in the middle of its reply: {_message_of(error)}") from None
        except ServerError:
            raise
        except Exception as error:  # Older clients let the errors of HTTP and JSON through while they read a stream.
            raise self.error(f"gave a reply that cannot be read: {type(error).__name__}: {error}") from None


def _message_of(error: openai.APIError) -> str:
    body = error.body
    return str(body.get("message") or body if isinstance(body, dict) else body or error.message)


def _checked_url(url: Any) -> str:
    """The checked URL, with /v1 added if it has no path at all."""
    if not isinstance(url, str):
        raise ArgumentTypeError(f"base_url must be a str; got {type(url).__name__}")
    try:
        parts = urlsplit(url.strip())
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    # Neither message shows the URL, since it may hold a key.
    if not is_address:
        raise ArgumentError("base_url must be an address such as http://127.0.0.1:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ArgumentError("base_url cannot have a password or a query; pass a key as api_key")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/v1'}"


def _checked_key(key: Any) -> str:
    if not isinstance(key, str):
        raise ArgumentTypeError(f"api_key must be a str; got {type(key).__name__}")
    if not (key.strip().isascii() and key.strip().isprintable()):  # The HTTP library would quote the key in its error.
        raise ArgumentError("the key has a character that cannot be sent in a header")
    return key.strip()
