"""Reads a stream's events in a thread, so that a caller can leave while the server is silent."""

from __future__ import annotations

import contextvars
import socket
from collections.abc import Callable, Generator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

_SECONDS_BETWEEN_PAUSES = 0.05
_END = object()


class EventReader:
    """Reads the events of one request. `send` sends it, and returns the openai client's stream."""

    def __init__(self, send: Callable[[], Any]) -> None:
        self._send, self._events = send, SimpleQueue[Any]()
        self._socket: Any = None
        self._is_closed = False

    def events(self) -> Generator[Any, None, None]:
        """During a silence it yields an empty event now and then. Closing it closes the connection."""
        Thread(target=contextvars.copy_context().run, args=[self._read], name="cfgdecode", daemon=True).start()
        try:
            while (event := self._next()) is not _END:
                if isinstance(event, BaseException):
                    raise event
                yield event
        finally:
            self._is_closed = True
            if isinstance(self._socket, socket.socket):
                # Unlike closing the socket, this wakes the thread. TLS is left for the thread to end.
                with suppress(OSError):
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _next(self) -> Any:
        try:
            return self._events.get(timeout=_SECONDS_BETWEEN_PAUSES)
        except Empty:
            return {}

    def _read(self) -> None:
        try:
            with self._send() as stream:
                response = stream.response
                if network := response.extensions.get("network_stream"):
                    self._socket = network.get_extra_info("socket")
                if self._is_closed:
                    return
                if response.headers.get("content-type", "").startswith("application/json"):  # The server cannot stream.
                    response.read()
                    self._events.put(response.json())
                else:
                    for event in stream:
                        self._events.put(event)
        except BaseException as error:
            self._events.put(error)
        self._events.put(_END)
