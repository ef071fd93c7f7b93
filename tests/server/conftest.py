from contextlib import ExitStack

import pytest

from support.qwen_text import write_text_model
from support.servers import RealServer, ScriptedServer


@pytest.fixture(scope="session")
def text_model(tmp_path_factory):
    """A synthetic tokenizer and template in Qwen3.6's format. A token is about one byte."""
    return write_text_model(tmp_path_factory.mktemp("text_model"))


@pytest.fixture(scope="session")
def scripted_probe(build_dir):
    return build_dir / "tests" / "scripted_probe"


@pytest.fixture(scope="session")
def _shared_server(scripted_probe, text_model, tmp_path_factory):
    with ScriptedServer(scripted_probe, text_model, tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def scripted(_shared_server):
    """A scripted server that tests share, with an empty script."""
    _shared_server.script()
    return _shared_server


@pytest.fixture
def start_scripted(scripted_probe, text_model, tmp_path_factory):
    """Starts a scripted server of the test's own: start_scripted(queue=2)."""
    with ExitStack() as servers:
        yield lambda model=text_model, **options: servers.enter_context(
            ScriptedServer(scripted_probe, model, tmp_path_factory.mktemp("server"), **options)
        )


@pytest.fixture
def serve(build_dir, tmp_path):
    """Starts the real program: serve(model, "--ram", "1G"). A test's servers share one cache."""
    with ExitStack() as servers:
        yield lambda model, *flags: servers.enter_context(
            RealServer(build_dir / "spillway", model, tmp_path, *flags)
        )
