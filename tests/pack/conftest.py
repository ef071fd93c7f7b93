from functools import cache

import pytest

from pack.models import Source


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    """Maps a name in SOURCES to that model, which is written once and must not be changed."""
    return cache(lambda name: Source.write(tmp_path_factory.mktemp(name) / "model", name))
