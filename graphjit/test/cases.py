"""`tf.test.TestCase`: Abseil's test case, with sessions and with assertions about arrays."""

from __future__ import annotations

import atexit
import functools
import operator
import random
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest import mock

import numpy as np
from absl.testing import absltest

from graphjit.errors import OpError
from graphjit.formats import messages
from graphjit.graph import nest
from graphjit.graph.defaults import get_default_session
from graphjit.graph.graph import Graph, get_default_graph, reset_default_graph
from graphjit.graph.tensor import Operand
from graphjit.session.config import ConfigProto
from graphjit.session.session import Session

__all__ = ["TestCase", "get_temp_dir", "main", "mock"]

_SEED = 87654321


def main(argv: list[str] | None = None) -> None:
    absltest.main(argv=argv)


@functools.cache
def get_temp_dir() -> str:
    """A folder that lasts as long as the process."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _all(holds: Callable[[Any, Any], Any]) -> Callable[[TestCase, Any, Any], None]:
    def assertion(self: TestCase, a: Any, comparison_target: Any) -> None:
        values = self._array(a)
        problem = f"Not all of {values} are {holds.__name__} {comparison_target}"
        self.assertTrue(np.all(holds(values, self._array(comparison_target))), problem)

    return assertion


class TestCase(absltest.TestCase):
    """Each test starts with a new default graph, and with every random stream seeded."""

    _cached_session: Session | None = None
    _temp_dir: str | None = None

    def setUp(self) -> None:
        super().setUp()
        random.seed(_SEED)
        np.random.seed(_SEED)
        reset_default_graph()
        get_default_graph().seed = _SEED

    def get_temp_dir(self) -> str:
        self._temp_dir = self._temp_dir or tempfile.mkdtemp(dir=get_temp_dir())
        return self._temp_dir

    # Sessions

    @contextmanager
    def session(
        self,
        graph: Graph | None = None,
        config: ConfigProto | None = None,
        use_gpu: bool = False,
        force_gpu: bool = False,
    ) -> Iterator[Session]:
        with _new_session(graph, config, force_gpu) as session, _on(session, use_gpu, force_gpu):
            yield session

    @contextmanager
    def cached_session(
        self,
        graph: Graph | None = None,
        config: ConfigProto | None = None,
        use_gpu: bool = False,
        force_gpu: bool = False,
    ) -> Iterator[Session]:
        """The one session that stays open until the test ends."""
        if (session := self._cached_session) is None:
            session = self._cached_session = _new_session(graph, config, force_gpu)
            self.addCleanup(session.close)
        elif graph not in (None, session.graph):
            raise ValueError("The cached session has another graph; use self.session(graph)")
        with session.graph.as_default(), session.as_default(), _on(session, use_gpu, force_gpu):
            yield session

    def test_session(
        self, graph: Graph | None = None, *args: Any, **kwargs: Any
    ) -> AbstractContextManager[Session]:
        if self._testMethodName == "test_session":  # test loaders go by the name
            self.skipTest("Not a test.")
        return (self.session if graph else self.cached_session)(graph, *args, **kwargs)

    def evaluate(self, tensors: Any) -> Any:
        if get_default_graph().eager:
            return nest.map_structure(lambda x: x.numpy() if _is_tensor(x) else x, tensors)
        if session := get_default_session():
            return session.run(tensors)
        with self.cached_session() as session:
            return session.run(tensors)

    # Assertions

    def _evaluated(self, value: Any) -> Any:
        return nest.map_structure(lambda x: self.evaluate(x) if _is_tensor(x) else x, value)

    def _array(self, value: Any) -> Any:
        return np.asarray(self._evaluated(value))

    def _pairs(self, a: Any, b: Any, msg: Any) -> Iterator[tuple[Any, Any]]:
        """The arrays that correspond in two structures, whose shapes must be equal."""
        a, b = (x._asdict() if hasattr(x, "_asdict") else x for x in map(self._evaluated, (a, b)))
        if isinstance(a, Mapping) and isinstance(b, Mapping):
            self.assertCountEqual(a, b, msg)
            children = [(a[key], b[key]) for key in a]
        elif _is_ragged(a) or _is_ragged(b):
            self.assertEqual(len(a), len(b), msg)
            children = list(zip(_items(a), _items(b), strict=True))
        else:
            a, b = np.asarray(a), np.asarray(b)
            self.assertEqual(a.shape, b.shape, f"The shapes differ. {msg or ''}")
            yield a, b
            return
        for first, second in children:
            yield from self._pairs(first, second, msg)

    def assertAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        for first, second in self._pairs(a, b, msg):
            np.testing.assert_array_equal(first, second, msg or "")

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: Any = None
    ) -> None:
        for first, second in self._pairs(a, b, msg):
            np.testing.assert_allclose(first, second, rtol, atol, err_msg=msg or "")

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: Any = None,
    ) -> None:
        tolerances = {
            "float32": (float_rtol, float_atol),
            "complex64": (float_rtol, float_atol),
            "float16": (half_rtol, half_atol),
            "bfloat16": (bfloat16_rtol, bfloat16_atol),
        }
        a, b = self._array(a), self._array(b)
        allowed = [(rtol, atol), *(tolerances.get(x.dtype.name, (0, 0)) for x in (a, b))]
        rtol, atol = np.max(allowed, axis=0)
        self.assertAllClose(a, b, rtol, atol, msg)

    def assertNotAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        with self.assertRaises(AssertionError, msg=msg or "The values are equal"):
            self.assertAllEqual(a, b)

    def assertNotAllClose(self, a: Any, b: Any, **kwargs: Any) -> None:
        with self.assertRaises(AssertionError, msg="The values are close"):
            self.assertAllClose(a, b, **kwargs)

    def assertNear(self, f1: Any, f2: Any, err: float, msg: Any = None) -> None:
        problem = f"{f1} is not within {err} of {f2}. {msg or ''}"
        self.assertTrue(f1 == f2 or abs(f1 - f2) <= err, problem)

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: Any = None) -> None:
        self.assertAllClose(np.ravel(farray1), np.ravel(farray2), 0, err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: Any = None) -> None:
        self.assertLess(np.linalg.norm(ndarray1 - ndarray2), err, msg)

    assertAllGreater, assertAllGreaterEqual = _all(operator.gt), _all(operator.ge)
    assertAllLess, assertAllLessEqual = _all(operator.lt), _all(operator.le)

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        values = self._array(target)
        _all(operator.gt if open_lower_bound else operator.ge)(self, values, lower_bound)
        _all(operator.lt if open_upper_bound else operator.le)(self, values, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        self.assertEqual(np.setdiff1d(self._array(target), list(expected_set)).tolist(), [])

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        self.assertEqual(self._array(target).dtype, expected_dtype)

    def assertShapeEqual(self, np_array: Any, tf_tensor: Any, msg: Any = None) -> None:
        self.assertEqual(list(np_array.shape), tf_tensor.shape.as_list(), msg)

    def assertProtoEquals(
        self, expected_message_maybe_ascii: Any, message: Any, msg: Any = None
    ) -> None:
        expected = expected_message_maybe_ascii
        if isinstance(expected, str):
            expected = messages.parse_text(type(message), expected.encode(), "the expected text")
        self.assertEqual(expected, message, msg)

    @contextmanager
    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: Any, expected_err_re_or_predicate: Any
    ) -> Iterator[None]:
        with self.assertRaises(exception_type) as caught:
            yield
        expected, error = expected_err_re_or_predicate, caught.exception
        matches = expected(error) if callable(expected) else re.search(expected, str(error))
        self.assertTrue(matches, f"{error!r} does not match {expected!r}")

    def assertRaisesOpError(
        self, expected_err_re_or_predicate: Any
    ) -> AbstractContextManager[None]:
        return self.assertRaisesWithPredicateMatch(OpError, expected_err_re_or_predicate)

    # Python has dropped these spellings since the tests that use them were written.
    assertEquals = absltest.TestCase.assertEqual
    assertItemsEqual = absltest.TestCase.assertCountEqual
    assertRaisesRegexp = absltest.TestCase.assertRaisesRegex
    assertRegexpMatches = absltest.TestCase.assertRegex


def _new_session(graph: Graph | None, config: ConfigProto | None, force_gpu: bool) -> Session:
    return Session(graph=graph, config=config or ConfigProto(allow_soft_placement=not force_gpu))


def _on(session: Session, use_gpu: bool, force_gpu: bool) -> AbstractContextManager[None]:
    return session.graph.device("/gpu:0" if force_gpu else "" if use_gpu else "/cpu:0")


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Operand)


def _is_ragged(value: Any) -> bool:
    """Whether it is a container that does not make one array of numbers or strings."""
    try:
        return nest.is_nested(value) and np.asarray(value).dtype == object
    except ValueError:
        return True


def _items(value: Any) -> Any:
    return value.values() if isinstance(value, Mapping) else value
