"""tf.contrib.factorization: k-means clustering."""

from __future__ import annotations

from typing import Any

import graphjit as tf
from graphjit.contrib.layers.parts import last_dimension
from graphjit.lazy import lacking

__all__ = ["COSINE_DISTANCE", "RANDOM_INIT", "SQUARED_EUCLIDEAN_DISTANCE", "KMeans"]

__getattr__ = lacking(globals())

COSINE_DISTANCE, SQUARED_EUCLIDEAN_DISTANCE, RANDOM_INIT = "cosine", "squared_euclidean", "random"


class KMeans:
    """The centres start as random rows of `inputs`, or as the matrix `initial_clusters`."""

    def __init__(
        self,
        inputs: Any,
        num_clusters: int,
        initial_clusters: Any = RANDOM_INIT,
        distance_metric: str = SQUARED_EUCLIDEAN_DISTANCE,
        use_mini_batch: bool = False,
        mini_batch_steps_per_iteration: int = 1,
        random_seed: int = 0,
    ) -> None:
        if distance_metric not in (metrics := (COSINE_DISTANCE, SQUARED_EUCLIDEAN_DISTANCE)):
            raise ValueError(f"distance_metric must be one of {metrics}, not {distance_metric!r}")
        self._is_random = isinstance(initial_clusters, str | None) or callable(initial_clusters)
        if self._is_random and initial_clusters != RANDOM_INIT:
            raise NotImplementedError('`initial_clusters` must be "random" or a matrix')
        if isinstance(inputs, list) or mini_batch_steps_per_iteration != 1:
            raise NotImplementedError("A list of `inputs`, and `mini_batch_steps_per_iteration`")
        self._inputs, self._count, self._first = inputs, num_clusters, initial_clusters
        self._is_cosine = distance_metric == COSINE_DISTANCE
        self._use_mini_batch, self._seed = use_mini_batch, random_seed

    def _scaled(self, rows: Any) -> Any:
        return tf.nn.l2_normalize(rows, 1) if self._is_cosine else tf.convert_to_tensor(rows)

    def training_graph(self) -> tuple[Any, ...]:
        """All distances, each row's cluster and distance (in tuples of one), a flag, and two ops.

        The first op sets the centres and the flag, unless it is set. The second takes a step.
        """
        points = self._scaled(self._inputs)
        shape = [self._count, last_dimension(points.shape)]
        centres = tf.Variable(tf.zeros(shape), name="clusters")
        is_ready = tf.Variable(False, name="initialized")
        first = tf.where(is_ready, centres, self._first_centres(points))
        initialize = tf.group(centres.assign(first), is_ready.assign(True))
        scaled = self._scaled(centres)
        products = tf.matmul(points, scaled, transpose_b=True)
        squares = tf.reduce_sum(points * points, 1)[:, None] + tf.reduce_sum(scaled * scaled, 1)
        distances = 1 - products if self._is_cosine else squares - 2 * products
        nearest, least = tf.argmin(distances, 1), tf.reduce_min(distances, 1)
        step = self._step(centres, points, nearest)
        return (distances,), (nearest,), (least,), is_ready, initialize, step

    def _first_centres(self, points: Any) -> Any:
        if not self._is_random:
            return self._scaled(self._first)
        count = tf.shape(points, out_type=tf.int64)[0]
        return tf.gather(points, tf.random_uniform([self._count], 0, count, tf.int64, self._seed))

    def _step(self, centres: Any, points: Any, nearest: Any) -> Any:
        """Moves each centre to the mean of its points: of this batch, or of all batches so far."""
        sums = tf.unsorted_segment_sum(points, nearest, self._count)
        counts = tf.unsorted_segment_sum(tf.ones_like(nearest), nearest, self._count)
        members = tf.cast(counts, points.dtype)[:, None]
        if not self._use_mini_batch:
            return centres.assign(self._scaled(sums / (members + 1e-6)))
        seen = tf.Variable(tf.ones([self._count], tf.int64)).assign_add(counts)
        change = (sums - members * centres) / tf.cast(seen, points.dtype)[:, None]
        return tf.group(centres.assign_add(change))
