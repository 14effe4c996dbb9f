"""What every test gets: an empty default graph, a private compile cache, and the CPU by default."""

import os
import signal

import pytest

import graphjit as tf


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAPHJIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GRAPHJIT_DEVICE", os.environ.get("GRAPHJIT_DEVICE", "cpu"))
        yield


@pytest.fixture(scope="session", autouse=True)
def heeding_ctrl_c():
    """A shell's background job starts with the signal ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def fresh_graph():
    tf.reset_default_graph()


@pytest.fixture
def eager_mode():
    tf.reset_default_graph()
    tf.enable_eager_execution()
    yield
    tf.disable_v2_behavior()
