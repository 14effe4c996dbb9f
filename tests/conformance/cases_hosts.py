"""Ops that run in Python: strings, py_func and Print; and the assertions."""

import numpy as np
from kit import attempt, data, dims, f32, fed, grads, i32, inf, nan, run

WORDS = [" Héllo  World ", "", "a,b;;c", "tab\there\n", b"\xff\x00z"]


def _on(tf, build, strings):
    s = tf.placeholder(tf.string, np.shape(np.array(strings, object)))
    return attempt(lambda: run(tf, build(s), {s: strings}))


def lengths_case_and_base64(tf):
    strings = tf.strings
    return [
        _on(tf, lambda s: [strings.length(s), strings.strip(s), strings.lower(s)], WORDS),
        _on(tf, lambda s: [strings.length(s, unit="UTF8_CHAR"), strings.upper(s, "utf-8")], "hé"),
        _on(tf, lambda s: [tf.encode_base64(s), tf.encode_base64(s, pad=True)], WORDS),
        [_on(tf, tf.decode_base64, s) for s in (["_wB6", "YQ", "YQ==", ""], "a+b/", "a")],
    ]


def substrings(tf):
    return [
        _on(tf, lambda s: tf.substr(s, 1, 2), ["abcd", "x"]),
        _on(tf, lambda s: tf.substr(s, [0, -2, 4], [9, 1, 1]), "abcd"),
        _on(tf, lambda s: tf.substr(s, [1, 0], [-1, 1]), [["abc", "de"], ["fg", "h"]]),
        _on(tf, lambda s: tf.strings.substr(s, 1, 1, unit="UTF8_CHAR"), ["héllo"]),
        [_on(tf, lambda s: tf.substr(s, pos, 1), "ab") for pos in (3, -3)],
    ]


def regular_expressions(tf):
    rules = [
        (r"\s+", "_"),
        ("[[:punct:]]", ""),
        (r"(\w)(\w)", r"\2\1\\\0"),
        ("l*", "-"),
        ("[^a-z$]$", "!"),
        ("(?i)^ h.", "?"),
        ("(", ""),
    ]
    return [
        [_on(tf, lambda s: tf.regex_replace(s, *rule), WORDS[:4]) for rule in rules],
        _on(tf, lambda s: tf.regex_replace(s, "l", "L", replace_global=False), WORDS[0]),
        _on(tf, lambda s: tf.strings.regex_full_match(s, "[a-c,;]*"), WORDS[:4]),
    ]


def joins(tf):
    grid = [["a", "b", "c"], ["d", "", "f"]]
    options = [
        {},
        {"axis": 0},
        {"axis": [0, 1]},
        {"axis": -1, "keep_dims": True},
        {"axis": i32([])},
    ]
    return [
        _on(tf, lambda s: tf.string_join([s, "x", s], "-"), grid),
        [_on(tf, lambda s: tf.reduce_join(s, separator=".", **x), grid) for x in options],
        _on(tf, lambda s: tf.reduce_join(s[:, :0], 1), grid),
        dims(tf.reduce_join(grid, 1)),
        attempt(tf.string_join, [["a"], ["b", "c"]]),
    ]


def splits(tf):
    splitters = [
        tf.string_split,
        lambda s: tf.string_split(s, ",;"),
        lambda s: tf.string_split(s, delimiter=";", skip_empty=False),
        lambda s: tf.string_split(s[2:3], ""),
        lambda s: tf.string_split(s[:0]),
        tf.strings.split,
        lambda s: tf.strings.split(s, ";;"),
        lambda s: tf.strings.split(s, " ", maxsplit=2),
        lambda s: tf.strings.split(s, maxsplit=1),
        lambda s: tf.strings.split(s[2], ";"),
    ]

    def parts(s, split):
        tokens = split(s)
        return [tokens.indices, tokens.values, tokens.dense_shape]

    return [_on(tf, lambda s: parts(s, split), WORDS[:4]) for split in splitters]


def numbers_as_strings(tf):
    floats = f32([1.5, -0.1, 1e10, 1e-7, nan, -inf, 1 / 3])
    styles = [{}, {"precision": 2}, {"scientific": True}, {"shortest": True}]
    styles += [{"width": 9, "fill": "0", "precision": 1}, {"width": 5, "fill": "x"}]
    others = [i32([1, -2]), np.array([True, False]), np.complex64([1 + 2j]), np.float16([0.1])]
    return [
        [attempt(fed, tf, lambda x: tf.as_string(x, **style), floats) for style in styles],
        [fed(tf, lambda x: tf.as_string(x, width=4), x) for x in others],
        attempt(fed, tf, lambda x: tf.as_string(x, precision=2), i32(1)),
    ]


def strings_as_numbers(tf):
    texts = [" 1 ", "1_0", "0x10", "+3", "-1e3", "inf", "nan", "", "1e99", "3000000000", "1f"]
    return [
        [_on(tf, lambda s: tf.string_to_number(s, dtype), text) for text in texts]
        for dtype in (tf.float32, tf.int32, tf.int64)
    ]


def raw_bytes(tf):
    return [
        _on(tf, lambda s: tf.decode_raw(s, tf.uint8), [b"\0\1", b"\xff\0"]),
        _on(tf, lambda s: tf.decode_raw(s, tf.int16, little_endian=False), b"\1\2\3\4"),
        _on(tf, lambda s: tf.decode_raw(s, tf.float32), data(2).tobytes()),
        [_on(tf, lambda s: tf.decode_raw(s, tf.int16), x) for x in (["abc"], ["ab", "abcd"], [""])],
    ]


def hash_buckets(tf):
    noise = np.random.RandomState(0).bytes(300)
    lengths = [0, 1, 3, 4, 7, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 300]
    hashes = (tf.string_to_hash_bucket, tf.string_to_hash_bucket_fast)
    return _on(tf, lambda s: [f(s, 2**61 - 1) for f in hashes], [noise[:n] for n in lengths])


def formats(tf):
    values = [data(9, 8), i32(np.arange(8).reshape(2, 2, 2)), np.float64(1 / 3), np.array([True])]
    return [
        fed(tf, lambda *xs: tf.strings.format("{} a {} b {}{}", xs, summarize=2), *values),
        _on(tf, lambda s: tf.strings.format("<%> %", [s, s[2]], "%", -1), WORDS[1:4]),
        attempt(tf.strings.format, "{} {}", [1]),
    ]


def py_func_results(tf):
    returns = [
        (1.0, tf.float64),
        (1, tf.int32),
        ("é", tf.string),
        (np.array(["a", "bc"]), tf.string),
        ([np.ones(2)], tf.float64),
        ([1, 2], tf.int64),
        ((1, True), [tf.int64, tf.bool]),
        (None, []),
        (None, tf.float32),
    ]
    return [attempt(run, tf, tf.py_func(lambda v=v: v, [], types)) for v, types in returns]


def py_func_arguments(tf):
    def describe(*arguments):
        return " ".join(type(x).__name__ for x in arguments)

    return run(tf, tf.numpy_function(describe, [1.0, "a", ["b"], [1]], tf.string))


def py_func_exceptions(tf):
    def raiser(kind):
        def fail():
            raise kind("no")

        return tf.py_func(fail, [], tf.float32)

    kinds = (TypeError, StopIteration, KeyError, MemoryError, NotImplementedError)
    return [attempt(run, tf, raiser(kind)) for kind in kinds]


def py_func_runs_only_in_the_branch_taken(tf):
    calls, p = [], tf.placeholder(tf.bool, [])
    count = lambda: tf.py_func(lambda: calls.append(1) or len(calls), [], tf.int64)  # noqa: E731
    y, sess = tf.cond(p, count, lambda: tf.constant(-1, tf.int64)), tf.Session()
    return [sess.run(y, {p: v}) for v in (True, False, False, True)]


def print_passes_values_and_gradients(tf):
    return grads(tf, lambda x: tf.Print(x * x, [x], first_n=0), data(3))


def _outcome(tf, build, *arrays):
    """For inputs that are fed, and for the same as constants."""
    return [
        attempt(fed, tf, build, *arrays, dynamic=True),
        attempt(lambda: build(*map(tf.constant, arrays)) and None),
    ]


def comparisons(tf):
    names = "equal none_equal less less_equal greater greater_equal near".split()
    pairs = [(f32([1, 2]), f32(y)) for y in ([1, 2], [2, 3], [0, nan], [1])]
    return [[_outcome(tf, getattr(tf, f"assert_{n}"), *pair) for pair in pairs] for n in names]


def signs(tf):
    names = "positive non_positive negative non_negative".split()
    values = [i32(x) for x in ([1, 2], [0, 1], [-1, -2], [])]
    x, sess = tf.placeholder(tf.int32, [None]), tf.Session()
    checks = [getattr(tf.debugging, f"assert_{name}")(x, message="m") for name in names]
    return [[attempt(sess.run, check, {x: value}) for value in values] for check in checks]


def ranks_and_types(tf):
    x, sess = tf.placeholder(tf.float32), tf.Session()
    checks = [tf.assert_rank(x, 1), tf.assert_rank_at_least(x, 1), tf.assert_rank_in(x, [0, 2])]
    known = tf.zeros([2, 3])
    builders = [
        lambda: tf.assert_rank(known, 1),
        lambda: tf.assert_rank_at_least(known, 3),
        lambda: tf.assert_rank(x, [1]),
        lambda: tf.assert_type(known, tf.int32),
        lambda: tf.assert_integer(known),
        lambda: tf.assert_scalar(known),
        lambda: tf.assert_same_float_dtype([known], tf.float64),
        lambda: tf.assert_same_float_dtype([known, None]).name,
        lambda: tf.assert_proper_iterable(known),
        lambda: tf.is_numeric_tensor(known),
    ]
    return [
        [[attempt(sess.run, check, {x: v}) for v in (1, [1], [[1]])] for check in checks],
        [attempt(build) for build in builders],
    ]


def shapes(tf):
    def check(x, y):
        return tf.debugging.assert_shapes([(x, ("N", 3)), (y, (..., "N"))])

    inputs = [((2, 3), (2,)), ((2, 3), (4, 2)), ((2, 3), (3,)), ((2, 4), (2,)), ((3,), (3,))]
    return [_outcome(tf, check, data(*a), data(*b)) for a, b in inputs]
