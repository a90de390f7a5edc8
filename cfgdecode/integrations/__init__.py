"""Chat models for other frameworks, over any `Generator`."""
