"""A `Generator` whose model is behind a server. Only the masks are made there."""
