"""Every conformance case, as users run it and again with every run forced through the compiler."""

import check
import pytest

import graphjit as tf

SECONDS = 120


def cases(contrib):
    return [
        pytest.param(topic, name, id=f"{topic.name}/{name}")
        for topic in check.topics()
        for name in topic.cases
        if topic.contrib == contrib
    ]


@pytest.fixture(scope="module", params=["default", "always_compile"])
def mode(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONFORMANCE_BACKEND", "graphjit")
        patch.delenv("GRAPHJIT_ALWAYS_COMPILE", raising=False)
        if request.param == "always_compile":
            patch.setenv("GRAPHJIT_ALWAYS_COMPILE", "1")
        yield


@pytest.fixture(scope="module")
def eager_worker(mode):
    """Eager mode cannot be switched off again, so its cases get a process of their own."""
    worker = check.Worker("graphjit", eager=True, verbose=False)
    yield worker
    worker.stop()


@pytest.mark.usefixtures("mode")
@pytest.mark.parametrize(("topic", "name"), cases(contrib=False))
def test_case(topic, name, request):
    if topic.eager:
        reply = request.getfixturevalue("eager_worker").run(topic.path, name, SECONDS)
    else:
        reply = check.run_case(topic.cases[name], tf)
    if problem := check.judge(topic, name, reply):
        pytest.fail(problem, pytrace=False)


@pytest.mark.parametrize(("topic", "name"), cases(contrib=True))
def test_contrib_case(topic, name, monkeypatch):
    """These only put together ops that the other cases compile, so they are interpreted."""
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    test_case(topic, name, None)
