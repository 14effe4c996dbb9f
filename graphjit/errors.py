"""`tf.errors`: what a run raises, with TensorFlow's classes and status codes."""

from __future__ import annotations

from typing import Any, ClassVar

from graphjit.lazy import lacking as _lacking

(
    OK,
    CANCELLED,
    UNKNOWN,
    INVALID_ARGUMENT,
    DEADLINE_EXCEEDED,
    NOT_FOUND,
    ALREADY_EXISTS,
    PERMISSION_DENIED,
    RESOURCE_EXHAUSTED,
    FAILED_PRECONDITION,
    ABORTED,
    OUT_OF_RANGE,
    UNIMPLEMENTED,
    INTERNAL,
    UNAVAILABLE,
    DATA_LOSS,
    UNAUTHENTICATED,
) = range(17)


class InaccessibleTensorError(ValueError):
    """A tensor is used outside the subgraph that it belongs to."""


class OperatorNotAllowedInGraphError(TypeError):
    """Python asked a tensor for something that only its value could tell."""


class OpError(Exception):
    """An op failed while running. `op` is the Operation, where one is to blame."""

    _code: ClassVar[int] = UNKNOWN

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int | None = None) -> None:
        super().__init__(message)
        self.node_def, self.op, self.message = node_def, op, message
        self.error_code = self._code if error_code is None else error_code

    def __reduce__(self) -> tuple[Any, ...]:
        # The op stays behind: it would take its whole graph into the pickle.
        return type(self), (None, None, self.message, self.error_code)


class CancelledError(OpError):
    """The run was cancelled."""

    _code = CANCELLED


class UnknownError(OpError):
    """A failure of no other class."""


class InvalidArgumentError(OpError):
    """An op was given a shape or a value that it cannot take."""

    _code = INVALID_ARGUMENT


class DeadlineExceededError(OpError):
    """The run passed its time limit."""

    _code = DEADLINE_EXCEEDED


class NotFoundError(OpError):
    """A file or an entry does not exist."""

    _code = NOT_FOUND


class AlreadyExistsError(OpError):
    """A file or an entry exists already."""

    _code = ALREADY_EXISTS


class PermissionDeniedError(OpError):
    """The caller may not do this."""

    _code = PERMISSION_DENIED


class ResourceExhaustedError(OpError):
    """Memory or disk space ran out."""

    _code = RESOURCE_EXHAUSTED


class FailedPreconditionError(OpError):
    """The session is not ready for the op, as when a variable has no value yet."""

    _code = FAILED_PRECONDITION


class AbortedError(OpError):
    """A concurrent action ended the run."""

    _code = ABORTED


class OutOfRangeError(OpError):
    """An input or a counter has reached its end."""

    _code = OUT_OF_RANGE


class UnimplementedError(OpError):
    """The op does not support these arguments."""

    _code = UNIMPLEMENTED


class InternalError(OpError):
    """An invariant of the library is broken."""

    _code = INTERNAL


class UnavailableError(OpError):
    """A device or a service cannot be reached."""

    _code = UNAVAILABLE


class DataLossError(OpError):
    """A file is truncated or corrupt."""

    _code = DATA_LOSS


class UnauthenticatedError(OpError):
    """The caller has no valid credentials."""

    _code = UNAUTHENTICATED


def exception_type_from_error_code(error_code: int) -> type[OpError]:
    return {error._code: error for error in reversed(OpError.__subclasses__())}[error_code]


def error_code_from_exception_type(cls: type[OpError]) -> int:
    return cls._code


__getattr__ = _lacking(globals())
