"""One thin adapter per host; all mask logic stays below."""
