"""Guesses at a model's next tokens. A wrong one costs a little time, and never changes the text."""
