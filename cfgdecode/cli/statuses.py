"""The command's exit statuses, other than 0."""

FAILED = 1
BAD_INPUT = 2
UNFINISHED = 3  # A batch stopped early, and the same command can go on with it.
INTERRUPTED = 130
BROKEN_PIPE = 141
