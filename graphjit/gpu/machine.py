"""What the passes and the printer may know about a GPU."""

from __future__ import annotations

from dataclasses import dataclass

from graphjit.switches import is_on

WARP = 32  # threads
WIDE = 4  # elements in a wide load


@dataclass(frozen=True)
class Gpu:
    capability: tuple[int, int]
    multiprocessors: int
    threads: int = 256  # in every block; a power of 4
    has_libraries: bool = True  # cuBLAS and cuDNN
    toolchain: str = ""  # a digest of all that turns source into code for it

    @property
    def starts_early(self) -> bool:
        """Whether a kernel can be launched while those that it follows are still running."""
        return self.capability >= (9, 0)

    @property
    def enough_threads(self) -> int:
        """To hide the latency of memory."""
        return 2 * self.multiprocessors * self.threads


def allows_tf32() -> bool:
    return is_on("GRAPHJIT_TF32")


def power_of_two_from(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()
