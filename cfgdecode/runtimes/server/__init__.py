"""A vLLM or SGLang server, through the openai package. It runs its own loop, so it is not a `Runtime`."""
