"""The grammars of a model's turn, with reasoning and tool calls, and the readers that parse such a turn."""
