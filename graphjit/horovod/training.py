"""An optimizer and a tape whose gradients are those of all the ranks together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import graphjit as tf
from graphjit import ir
from graphjit.graph.tensor import Operation, Tensor
from graphjit.horovod.compression import Compression
from graphjit.horovod.reducing import Average, ReduceOp, Reduction, label_of

__all__ = ["DistributedGradientTape", "DistributedOptimizer"]


class DistributedOptimizer(tf.train.Optimizer):
    """`optimizer`, with gradients that are averaged over the ranks.

    With `backward_passes_per_step`, that many runs add up their gradients, and the last updates.
    With several `groups`, the later layers' gradients travel during the rest of the backward pass.
    """

    def __init__(
        self,
        optimizer: tf.train.Optimizer,
        name: str | None = None,
        use_locking: bool = False,
        device_dense: str = "",
        device_sparse: str = "",
        compression: Any = Compression.none,
        sparse_as_dense: bool = False,
        backward_passes_per_step: int = 1,
        op: ReduceOp = Average,
        gradient_predivide_factor: float = 1.0,
        average_aggregated_gradients: bool = False,
        num_groups: int = 0,
        groups: Any = None,
    ) -> None:
        if not isinstance(optimizer, tf.train.Optimizer):
            raise ValueError(
                f"`optimizer` must be a tf.train.Optimizer, not {optimizer!r}. "
                "With any other, take the gradients from hvd.DistributedGradientTape"
            )
        if not isinstance(backward_passes_per_step, int) or backward_passes_per_step < 1:
            raise ValueError(f"`backward_passes_per_step` cannot be {backward_passes_per_step!r}")
        super().__init__(use_locking, name or f"Distributed{type(optimizer).__name__}")
        self._optimizer, self._passes = optimizer, backward_passes_per_step
        self._reduce = _Reducer(
            op, compression, sparse_as_dense, gradient_predivide_factor, groups or num_groups
        )
        self._divisor = self._passes if average_aggregated_gradients else 1
        self._tallies: dict[Any, tf.Variable] = {}
        # Whether this is the last pass: by the op of each sum, and the latest by its variable.
        self._is_due: dict[Any, Tensor] = {}

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, tf.Variable]]:
        grads, variables = zip(*self._optimizer.compute_gradients(*args, **kwargs), strict=True)
        with tf.name_scope(f"{self._name}_Allreduce"):
            reduce = self._reduce if self._passes == 1 else self._reduce_when_due
            return list(zip(reduce(grads, variables), variables, strict=True))

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> Operation:
        pairs = list(grads_and_vars)

        def update() -> Operation:
            return self._optimizer.apply_gradients(pairs, global_step, name)

        def count() -> Any:
            return [] if global_step is None else tf.assign_add(global_step, 1)

        if not (conditions := self._conditions_of(pairs)):
            return update()
        is_due = tf.reduce_all(conditions)
        return tf.group(tf.cond(is_due, lambda: tf.group(update()), lambda: tf.group(count())))

    def get_slot(self, var: tf.Variable, name: str) -> tf.Variable | None:
        return self._optimizer.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._optimizer.get_slot_names()

    def variables(self) -> list[tf.Variable]:
        return self._optimizer.variables()

    def _reduce_when_due(self, grads: Sequence[Any], variables: Sequence[Any]) -> list[Any]:
        """The sums over the passes so far. On the last pass, they are reduced too."""
        # Each tower or loss of a graph has its own tallies. Eager calls are the passes themselves.
        is_eager = any(variable.graph.eager for variable in variables)
        owner = tuple(variables) if is_eager else object()
        passes = self._tally(owner, (), tf.int32, "passes")
        sums = {}
        for grad, variable in zip(grads, variables, strict=True):
            if isinstance(grad, tf.IndexedSlices) and not self._reduce.sparse_as_dense:
                raise ValueError(
                    f"The gradient of {variable.name!r} is sparse, so `backward_passes_per_step` "
                    "needs `sparse_as_dense=True`"
                )
            if grad is not None:
                total = self._tally((owner, variable), variable.shape, grad.dtype, "sum")
                earlier = tf.where(tf.equal(passes, 0), tf.zeros_like(total), total)
                sums[variable] = tf.identity(tf.assign(total, earlier + grad))
        is_due = tf.equal(tf.assign(passes, (passes + 1) % self._passes), 0)

        def reduced() -> list[Any]:
            return [x / self._divisor for x in self._reduce([*sums.values()], [*sums])]

        chosen = tf.cond(is_due, reduced, lambda: [*sums.values()], strict=True)
        self._is_due |= dict.fromkeys([*sums, *(x.op for x in chosen if not is_eager)], is_due)
        return list(map(dict(zip(sums, chosen, strict=True)).get, variables))

    def _conditions_of(self, pairs: Sequence[tuple[Any, tf.Variable]]) -> list[Tensor]:
        """What must hold for these gradients, clipped or averaged as may be, to be all ranks'."""
        known = self._is_due
        grads = [x for x, _ in pairs if known and isinstance(x, Tensor | tf.IndexedSlices)]
        ops = (x.op for x in grads if not x.graph.eager)
        sources = ir.postorder(ops, lambda op: () if op in known else (x.op for x in op.inputs))
        traced = [known[op] for op in sources if op in known]
        return list(dict.fromkeys(traced or (known[x] for _, x in pairs if x in known)))

    def _tally(self, key: Any, shape: Any, dtype: Any, name: str) -> tf.Variable:
        """A variable of this rank's own, which is neither broadcast nor saved."""
        if key not in self._tallies:
            with tf.init_scope():
                local = [tf.GraphKeys.LOCAL_VARIABLES]
                self._tallies[key] = tf.Variable(tf.zeros(shape, dtype), False, local, name=name)
        return self._tallies[key]


class DistributedGradientTape:
    """`gradtape`, with gradients that are averaged over the ranks."""

    def __init__(
        self,
        gradtape: tf.GradientTape,
        device_dense: str = "",
        device_sparse: str = "",
        compression: Any = Compression.none,
        sparse_as_dense: bool = False,
        op: ReduceOp = Average,
        gradient_predivide_factor: float = 1.0,
        num_groups: int = 0,
        groups: Any = None,
    ) -> None:
        self._tape = gradtape
        self._reduce = _Reducer(
            op, compression, sparse_as_dense, gradient_predivide_factor, groups or num_groups
        )

    def gradient(self, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        flat = tf.nest.flatten(sources)
        grads = self._tape.gradient(target, flat, *args, **kwargs)
        return tf.nest.pack_sequence_as(sources, self._reduce(grads, flat))

    def __enter__(self) -> DistributedGradientTape:
        self._tape.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._tape.__exit__(*exception)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tape, name)


class _Reducer:
    """Reduces gradients, which the other ranks know by the names of their variables."""

    def __init__(
        self, op: ReduceOp, compression: Any, sparse_as_dense: bool, predivisor: float, groups: Any
    ) -> None:
        if predivisor != 1 and op is not Average:
            raise ValueError("`gradient_predivide_factor` needs op=hvd.Average")
        count = groups if isinstance(groups, int) else len(groups)
        self.sparse_as_dense = sparse_as_dense
        self._reduction = Reduction(op, compression, 1 / predivisor, predivisor, max(count, 1))

    def __call__(self, grads: Sequence[Any], variables: Sequence[Any]) -> list[Any]:
        if self.sparse_as_dense:
            grads = [x if x is None else tf.convert_to_tensor(x) for x in grads]
        labels = [f"gradient of {label_of(x)}" for x in variables]
        return self._reduction(grads[::-1], labels[::-1])[::-1]  # the last layer's are ready first
