"""The subcommands of `cfgdecode`. Each has `HELP`, `add_arguments(parser)` and `run(arguments)`."""
