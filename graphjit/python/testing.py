"""`framework.test_util`."""

from graphjit.test.cases import TestCase

TensorFlowTestCase = TestCase
