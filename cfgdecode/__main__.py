"""Runs the `cfgdecode` command as `python -m cfgdecode`."""

import sys

from cfgdecode.cli import main

if __name__ == "__main__":
    sys.exit(main())
