"""Ready-made compositions: reasoning, tool calls and structural tags."""
