"""Seeded sampling that neither disturbs torch's global random state nor is disturbed by it."""

from __future__ import annotations

import threading

import torch

# torch has one random state for all threads, so seeds take turns.
_turn = threading.RLock()


class Seed:
    """Inside `with`, torch draws from this seed's sequence, going on from where the last `with` left it."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._devices = [torch.device("cpu")] + ([] if device.type == "cpu" else [device])
        self._states = [torch.Generator(each).manual_seed(seed).get_state() for each in self._devices]

    def __enter__(self) -> None:
        _turn.acquire()
        try:
            self._swap()
        except BaseException:
            _turn.release()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            self._swap()
        finally:
            _turn.release()

    def _swap(self) -> None:
        for index, device in enumerate(self._devices):
            state = self._states[index]
            if device.type == "cpu":
                self._states[index] = torch.get_rng_state()
                torch.set_rng_state(state)
            else:
                module = torch.get_device_module(device)
                self._states[index] = module.get_rng_state(device)
                module.set_rng_state(state, device)
