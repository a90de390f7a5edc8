"""What a schema says: its keywords, references and patterns, read into the sets of `sets`."""
