"""Linear algebra: values and gradients on batches, empty and singular matrices, and bad shapes."""

import numpy as np
from kit import attempt, data, dims, f32, fed, grads, nan


def _f64(*shape):
    return data(*shape, dtype=np.float64)


def _positive(*batch):
    a = _f64(*batch, 3, 3)
    return a @ a.swapaxes(-1, -2) + np.eye(3)


def adjoint_systems(tf):
    a, b = _f64(2, 3, 3) + 2 * np.eye(3), _f64(2, 3, 1)
    return [
        grads(tf, lambda a: tf.linalg.inv(a, adjoint=True), a, dynamic=True),
        grads(tf, lambda a, b: tf.linalg.solve(a, b, adjoint=True), a, b, dynamic=True),
    ]


def triangular_solve_broadcasts(tf):
    a, b = _f64(3, 3) + 2 * np.eye(3), _f64(2, 3, 1)
    return [
        grads(tf, lambda a, b: tf.linalg.triangular_solve(a, b, lower, adjoint), a, b)
        for lower, adjoint in [(True, False), (True, True), (False, False)]
    ]


def cholesky_and_what_follows(tf):
    return [
        grads(tf, tf.cholesky, _positive(2)),
        grads(tf, lambda a, b: tf.cholesky_solve(tf.cholesky(a), b), _positive(), _f64(3, 1)),
        grads(tf, tf.linalg.logdet, _positive()),
        grads(tf, lambda a: tf.multiply(*tf.linalg.slogdet(a)), -_positive()),
    ]


def least_squares(tf):
    return [
        grads(tf, lambda a, b: tf.matrix_solve_ls(a, b, 0.1), _f64(m, n), _f64(m, 1), dynamic=True)
        for m, n in [(4, 2), (2, 3)]
    ] + [
        fed(tf, lambda a, b: tf.linalg.lstsq(a, b, fast=False), np.ones((3, 2)), _f64(3, 1)),
        fed(tf, lambda a: [tf.linalg.pinv(a), tf.linalg.matrix_rank(a)], np.ones((3, 2))),
    ]


def qr(tf):
    def both(a):
        return tf.concat([tf.reshape(x, [-1]) for x in tf.qr(a)], 0)

    full = fed(tf, lambda a: list(tf.qr(a, full_matrices=True)), _f64(3, 2))
    return [full, grads(tf, both, _f64(3, 2)), grads(tf, both, _f64(2, 3))]


def svd_up_to_signs(tf):
    def squares(a):
        s, u, v = tf.svd(a)
        return tf.concat([s[None], u * u, v * v], 0)

    values = grads(tf, lambda a: tf.svd(a, compute_uv=False), _f64(2, 3, 2))
    return [values, grads(tf, squares, _f64(3, 2)), grads(tf, squares, _f64(2, 3))]


def eigh_reads_the_lower_triangle(tf):
    def squares(a):
        values, vectors = tf.linalg.eigh(a)
        return tf.concat([values[None], vectors * vectors], 0)

    return [grads(tf, squares, _f64(3, 3)), grads(tf, tf.linalg.eigvalsh, _f64(3, 3))]


def complex_matrices(tf):
    z = (data(2, 2) + 1j * data(2, 2, seed=1)).astype(np.complex64)
    return fed(
        tf,
        lambda a: [tf.linalg.inv(a, True), tf.linalg.det(a), tf.svd(a)[0], tf.linalg.eigvalsh(a)],
        z,
    )


def empty_matrices(tf):
    def build(a):
        return [tf.linalg.inv(a), tf.linalg.det(a), tf.cholesky(a), tf.linalg.solve(a, a)]

    return [fed(tf, build, np.zeros(shape, np.float32)) for shape in [(0, 0), (0, 2, 2)]]


def unsolvable_matrices(tf):
    batch, broken = f32([[[1, 2], [2, 1]], [[4, 0], [0, 9]]]), f32([[1, nan], [nan, 1]])
    return [
        attempt(fed, tf, lambda a: tf.linalg.band_part(tf.cholesky(a), -1, 0), batch),
        attempt(fed, tf, lambda a: list(tf.linalg.slogdet(a)), f32([[1, 2], [2, 4]])),
        attempt(fed, tf, lambda a: tf.linalg.triangular_solve(a, a + 1), f32([[1, 0], [1, 0]])),
        attempt(fed, tf, lambda a: tf.svd(a, compute_uv=False), broken),
        attempt(fed, tf, tf.matrix_inverse, broken),
        attempt(fed, tf, tf.matrix_inverse, broken * nan),
        attempt(fed, tf, tf.linalg.eigvalsh, broken),
    ]


def shapes(tf):
    a, wide = tf.placeholder(tf.float32, [None, 3, None]), tf.zeros([2, 3])
    known = [tf.linalg.inv(a), tf.linalg.det(a), *tf.linalg.eigh(a), *tf.qr(wide), *tf.svd(wide)]
    return [
        [[x.name, dims(x)] for x in known],
        attempt(tf.matrix_inverse, wide),
        attempt(tf.cholesky, [1.0]),
        attempt(tf.matrix_solve, tf.eye(3), wide),
        attempt(tf.matrix_determinant, [[1]]),
        attempt(fed, tf, tf.matrix_inverse, data(2, 3), dynamic=True),
        attempt(fed, tf, tf.matrix_solve, data(1, 2, 2), data(3, 2, 1), dynamic=True),
    ]
