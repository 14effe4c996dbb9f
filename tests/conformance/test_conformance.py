"""Every conformance case, as users run it and again with every run forced through the compiler."""

from fnmatch import fnmatch

import check
import pytest

import graphjit as tf

# Cases whose ops do not exist yet. One that starts to pass fails until it leaves this list.
NOT_BUILT = [
]
SECONDS = 120


def _cases():
    for topic in check.topics():
        for name in topic.cases:
            label = f"{topic.name}/{name}"
            missing = any(fnmatch(label, pattern) for pattern in NOT_BUILT)
            marks = [pytest.mark.xfail(reason="its ops are not built yet")] if missing else []
            yield pytest.param(topic, name, id=label, marks=marks)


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
@pytest.mark.parametrize(("topic", "name"), list(_cases()))
def test_case(topic, name, request):
    if topic.eager:
        reply = request.getfixturevalue("eager_worker").run(topic.path, name, SECONDS)
    else:
        reply = check.run_case(topic.cases[name], tf)
    if problem := check.judge(topic, name, reply):
        pytest.fail(problem, pytrace=False)
