"""For tests that an older release of a dependency cannot pass. `make test-oldest` meets those releases."""

from importlib import metadata

import pytest
from packaging.version import Version


def skip_before(package: str, version: str, reason: str) -> None:
    if Version(metadata.version(package)) < Version(version):
        pytest.skip(f"before {package} {version}, {reason}")
