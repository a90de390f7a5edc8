"""The parts of `Generator`."""
