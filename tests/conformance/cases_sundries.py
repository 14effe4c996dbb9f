"""Spectra, stateless draws, functions of matrices, metrics at k, files and other small families."""

import os

import numpy as np
from kit import attempt, data, dims, f32, fed, grads, i32, run, start, tol


def _parts(tf, z):
    return tf.stack([tf.real(z), tf.imag(z)])


@tol(1e-4, 1e-5)
def complex_transforms(tf):
    def both(a, b):
        z = tf.complex(a, b)
        return _parts(tf, tf.fft(z) + tf.ifft2d(z))

    return grads(tf, both, data(2, 3), data(2, 3, seed=1), dynamic=True)


@tol(1e-4, 1e-5)
def real_transforms(tf):
    def there_and_back(x):
        spectrum = tf.spectral.rfft2d(x) * tf.complex(x[:, :3], 1.0)
        return tf.spectral.irfft(spectrum)

    padded = fed(tf, lambda x: [tf.signal.rfft(x, [7]), tf.signal.rfft(x, [2])], data(5))
    return [grads(tf, there_and_back, data(2, 4)), padded]


@tol(1e-4, 1e-5)
def frames_and_spectra(tf):
    def every(x):
        spectra = tf.signal.stft(x, 3, 2)
        return [
            tf.signal.frame(x, 3, 2, pad_end=True, pad_value=9),
            tf.signal.frame(x, 2, 1, axis=0),
            tf.signal.fftshift(x, 1),
            spectra,
            tf.signal.inverse_stft(spectra, 3, 2),
            [tf.signal.hamming_window(length) for length in (1, 4, 5)],
        ]

    return [fed(tf, every, data(1, 5)), dims(tf.signal.stft(tf.zeros([2, 9]), 3, 2))]


def stateless_draws(tf):
    def every(seed):
        return [
            tf.random.stateless_uniform([5], seed, 2, 4),
            tf.random.stateless_uniform([3], seed, -5, 99, tf.int64),
            tf.random.stateless_normal([3], seed),
        ]

    return fed(tf, every, i32([7, -2]))


def stateless_choices(tf):
    truncated = tf.random.stateless_truncated_normal([9], [1, 2])
    return run(tf, [truncated, tf.random.stateless_categorical(data(2, 4), 3, [3, 4])])


@tol(1e-4, 1e-5)
def matrix_functions(tf):
    x = data(2, 2, 2) + 3 * np.eye(2, dtype=np.float32)
    logarithm = fed(tf, tf.linalg.logm, x.astype(np.complex64))
    return [grads(tf, tf.linalg.expm, x), grads(tf, tf.linalg.sqrtm, x), logarithm]


def fake_quantisation(tf):
    x = f32([-3, -0.4, 0.01, 0.77, 5])
    return grads(tf, lambda *xs: tf.fake_quant_with_min_max_vars(*xs, 3), x, f32(-1), f32(1.4))


def metrics_at_k(tf):
    scores, dense = data(3, 5), np.int64([[0, 0], [1, 4], [2, 9]])
    sparse = tf.SparseTensor([[0, 0], [2, 0], [2, 1]], np.int64([3, 1, 2]), [3, 2])
    metrics = [
        tf.metrics.precision_at_k(dense, scores, 2, weights=[1, 2, 3]),
        tf.metrics.precision_at_k(dense[:, 1], scores, 3, class_id=4),
        tf.metrics.recall_at_k(dense, scores, 3),
        tf.metrics.recall_at_k(sparse, scores, 2),
        tf.metrics.average_precision_at_k(dense, scores, 3),
    ]
    with start(tf) as sess:
        sess.run(tf.local_variables_initializer())
        return sess.run([update for _, update in metrics])


def small_composites(tf):
    table = tf.Variable(np.zeros((2, 3), np.float32))
    slices = tf.IndexedSlices(tf.constant([1.0, 2, 3]), tf.constant([5, 2, 7]))
    return run(
        tf,
        [
            tf.histogram_fixed_width_bins([[-1.0, 0, 1.5], [2, 5, 15]], [0.0, 5], 5),
            tf.batch_scatter_update(table, [[2], [0]], [[5.0], [6.0]]),
            tf.sparse_mask(slices, [2]).values,
            tf.linalg.normalize(data(2, 2), axis=1),
        ],
    )


def gradients_passed_through(tf):
    return grads(tf, lambda x: tf.grad_pass_through(tf.round)(3 * x), data(3))


def checks_of_every_float(tf):
    x = tf.placeholder(tf.float32)
    tf.log(x)
    checks = tf.add_check_numerics_ops()
    return [attempt(run, tf, checks, {x: value}) for value in (1, 0)]


def partitioners(tf):
    every = [
        tf.fixed_size_partitioner(3, axis=1),
        tf.min_max_variable_partitioner(8, min_slice_size=70),
        tf.variable_axis_size_partitioner(50),
    ]
    return [each(shape=tf.TensorShape([10, 5]), dtype=tf.float32) for each in every]


def files(tf):
    tf.gfile.MakeDirs("a/b")
    with tf.gfile.GFile("a/b/é.txt", "w") as file:
        file.write("\ufeffone\r\n")
        file.write("twö".encode())
    tf.gfile.Copy("a/b/é.txt", "a/.copy")
    tf.io.gfile.rename("a/b/é.txt", "a/moved")
    results = [
        list(tf.gfile.Open("a/moved")),
        tf.gfile.FastGFile("a/moved", "rb").read(),
        tf.gfile.Stat("a/moved").length,
        sorted(tf.gfile.Glob("a/*")),
        [(top, inner, sorted(names)) for top, inner, names in tf.gfile.Walk("a")],
        attempt(tf.gfile.GFile("absent").read),
        attempt(tf.gfile.GFile("a/moved").write, "x"),
        attempt(tf.gfile.Copy, "a/moved", "a/.copy"),
        attempt(tf.gfile.ListDirectory, "a/moved"),
        attempt(tf.gfile.Remove, "absent"),
        attempt(tf.gfile.MkDir, "absent/b"),
        attempt(tf.gfile.Exists, "nowhere://a"),
    ]
    tf.gfile.DeleteRecursively("a")
    return [*results, os.listdir()]


@tol(1e-3, 1e-3)
def jacobians(tf):
    x = tf.constant(data(2))
    y = tf.complex(x * x, x[::-1])
    with tf.Session():
        return tf.test.compute_gradient(x, [2], y, [2], data(2))


def hash_tables(tf):
    words = tf.lookup.KeyValueTensorInitializer(["a", "é"], np.int64([0, 1]))
    plain, hashing = tf.lookup.StaticHashTable(words, -7), tf.lookup.StaticVocabularyTable(words, 5)
    keys = tf.constant([["é", "x"], ["y", "a"]])
    found = [plain.lookup(keys), hashing.lookup(keys), hashing.size()]
    in_dataset = tf.data.Dataset.from_tensors(keys).map(plain.lookup).make_initializable_iterator()
    with start(tf) as sess:
        early = attempt(sess.run, found[0])
        sess.run([tf.tables_initializer(), in_dataset.initializer])
        mistake = attempt(plain.lookup, tf.constant([1]))
        return [early, mistake, sess.run([found, in_dataset.get_next()])]


def tables_from_files(tf):
    def looked_up(text, **options):
        with open("words", "wb") as file:
            file.write(text)
        source = tf.lookup.TextFileInitializer("words", tf.string, 0, tf.float32, 1, **options)
        table = tf.lookup.StaticHashTable(source, 0.0)
        with start(tf) as sess:
            sess.run(table.initializer)
            return sess.run(table.lookup(tf.constant(["a", "b"])))

    texts = [b"a\t1.5\r\nb\t2", b"a\t1\na\t2\n", b"a\n", b"a\tx\n", b"a\t1\n\nb\t2\n"]
    short = attempt(looked_up, b"a,1\n", delimiter=",", vocab_size=2)
    return [short, *(attempt(looked_up, text) for text in texts)]
