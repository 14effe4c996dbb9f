"""What the passes and the code generator may know about the processor."""

from __future__ import annotations

from dataclasses import dataclass

from graphjit.ir.node import DType

CACHE_LINE = 64  # bytes
TRIPS_IN_A_CALL = 4096  # of a kernel that repeats; between calls, the loop can be interrupted


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str
    features: str  # as LLVM spells them: "+avx2,-avx512f"

    def has(self, feature: str) -> bool:
        return f",+{feature}," in f",{self.features},"

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512bw") else 32 if self.has("avx2") else 16

    @property
    def registers(self) -> int:
        return 32 if self.has("avx512bw") or self.is_arm else 16

    @property
    def has_slow_shared_cache(self) -> bool:
        """Intel's first generation with AVX-512, from Skylake to Cooper Lake."""
        return self.has("avx512bw") and not self.has("avx512vbmi")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def is_gpu(self) -> bool:
        return self.triple.startswith("nvptx")

    def lanes(self, dtype: DType) -> int:
        """The elements in one vector. Narrow types get no more than float32, which they meet."""
        return self.vector_bytes // max(4, dtype.itemsize)
