"""From a prompt to token ids: chat templates, and what the model is told about its answer."""
