"""Runs the model in a thread, in step with its reader: it computes only while a delta is being waited for."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from queue import SimpleQueue

import torch

from cfgdecode.generation.cuda_graphs import adopt_graphs, graphs_of_this_thread
from cfgdecode.generation.run import Run
from cfgdecode.generation.seeds import Seed

# A delta; then, once, what `generate` raised, or None if it returned.
Message = str | BaseException | None
Reply = Callable[[Message], object]


class _Stopped(BaseException):
    """Unwinds `generate`. No `except Exception` on the way can swallow it."""


class Worker:
    """To transformers it is a streamer."""

    def __init__(self, run: Run, device: torch.device) -> None:
        self._run = run
        self.decoder = run.decoder(0)
        self._to_skip: int | None = None  # None until the prompt has passed.
        self._seed = nullcontext() if run.options.seed is None else Seed(run.options.seed, device)
        self._seeded = ExitStack()  # Holds the seed while the model computes.
        self._autocast = _autocast_of_this_thread(device)
        self._graphs = graphs_of_this_thread(run.model, run.options.setting("cache_implementation"))
        self._requests: SimpleQueue[Reply | None] = SimpleQueue()
        self._reply: Reply | None = None
        self._is_stopping = False
        self._lock = threading.RLock()  # A request that came after the stop would wait for ever.
        self._thread = threading.Thread(target=self._work, name="cfgdecode-stream", daemon=True)

    def request(self, reply: Reply) -> None:
        """Has `reply` called with the next message."""
        with self._lock:
            if self._is_stopping:
                reply(None)
            elif self._thread.ident is None:
                self._reply = reply
                self._thread.start()
            else:
                self._requests.put(reply)

    def signal_stop(self) -> None:
        with self._lock:
            self._is_stopping = True
            self._requests.put(None)

    def stop(self) -> None:
        """Returns when the thread has ended, which takes at most the forward pass that is under way."""
        self.signal_stop()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()

    def _work(self) -> None:
        ending: BaseException | None = None
        try:
            adopt_graphs(self._graphs)
            with self._seeded, self._autocast or nullcontext():
                self._seeded.enter_context(self._seed)
                self._run.generate(streamer=self)
                self._deliver(self.decoder.feed((), final=True))
        except _Stopped:
            pass
        except (StopIteration, StopAsyncIteration) as error:  # The reader's loop would take it for the end.
            ending = RuntimeError(f"generation raised {type(error).__name__}")
            ending.__cause__ = error
        except BaseException as error:
            ending = error
        if self._reply is not None:
            self._reply(ending)

    def put(self, ids: torch.Tensor) -> None:
        if self._to_skip is None:
            self._to_skip = self._run.forced_tokens
            return
        new = ids.tolist() if ids.ndim == 1 else ids.flatten().tolist()  # Several, when drafts were accepted.
        skipped, self._to_skip = self._to_skip, 0
        self._deliver(self.decoder.feed(new[skipped:]))

    def end(self) -> None:
        pass

    def _deliver(self, delta: str) -> None:
        if self._is_stopping:
            raise _Stopped
        if not delta or self._reply is None:
            return
        reply, self._reply = self._reply, None
        self._seeded.close()  # The reader's own random numbers must not come out of our sequence.
        reply(delta)
        self._reply = self._requests.get()
        if self._is_stopping:  # Before the seed: whoever waits for us to stop may have its turn.
            raise _Stopped
        self._seeded.enter_context(self._seed)


def _autocast_of_this_thread(device: torch.device) -> torch.autocast | None:
    if not torch.amp.is_autocast_available(device.type) or not torch.is_autocast_enabled(device.type):
        return None
    return torch.autocast(device.type, torch.get_autocast_dtype(device.type))
