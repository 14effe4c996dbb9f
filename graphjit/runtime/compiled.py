"""What a session needs of a compiled program, whichever devices it runs on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from graphjit import ir
from graphjit.runtime.calling import Signature, Step
from graphjit.runtime.replay import CheckFailed, raise_failure
from graphjit.runtime.resources import Resources

if TYPE_CHECKING:
    from graphjit.codegen.source import Source
    from graphjit.ir.loops import Kernel
    from graphjit.passes.plan import Plan
    from graphjit.runtime.profile import PlacesOf, Profile


class Compiled(ABC):
    """Making one may add to the guards of the program's extents."""

    program: ir.Program

    @property
    @abstractmethod
    def parts(self) -> Sequence[OnDevice]: ...

    @abstractmethod
    def bind(
        self,
        sizes: ir.Sizes,
        state: Sequence[ir.Array],
        signature: Signature,
        shared: Resources,
        explains: bool = True,
    ) -> Step:
        """A step for runs with these sizes. It updates the arrays of `state` in place.

        A check that fails raises its own error if the step `explains`, and else CheckFailed.
        """

    def fail(
        self,
        sizes: ir.Sizes,
        state: Sequence[ir.Array],
        signature: Signature,
        shared: Resources,
        explains: bool,
        feed_dict: Any,
    ) -> NoReturn:
        """Raises for a step, bound to these arguments, in which a check has failed."""
        if not explains:
            raise CheckFailed
        inputs = [feed.convert(feed_dict[feed.key]) for feed in signature.feeds]
        if shared.residence:
            shared.residence.bring_to_host(state)
        raise_failure(self, inputs, state, sizes, shared)


class OnDevice(Compiled):
    """A program that is compiled for one device."""

    profile: ClassVar[Profile | None] = None  # for the executables that are made from now on

    device_name: str
    kernel_names: list[str]
    kernels_compiled: int
    kernels_loaded: int  # from the disk cache

    @property
    def parts(self) -> Sequence[OnDevice]:
        return [self]

    @property
    @abstractmethod
    def plan(self) -> Plan: ...

    @property
    @abstractmethod
    def sources(self) -> dict[Kernel, Source]: ...

    @abstractmethod
    def report_to(self, profile: Profile, places_of: PlacesOf) -> None:
        """Has the kernels of later steps timed."""
