"""One sequence as it is written: its place in the grammar, its text and its drafts. Nothing here needs a model."""
