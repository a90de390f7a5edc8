"""The parts of a `Generator` whose model is behind a server. The server makes the masks, and all else is done here."""
