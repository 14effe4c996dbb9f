"""tf.contrib's layers, framework, losses and ways to train."""

import numpy as np
from kit import after, attempt, data, f32, run, start, tol
from models import Model, described, digest

CONTRIB = True


def dense_layers(tf):
    layers, m = tf.contrib.layers, Model(tf)
    x = m.floats(2, 3)
    a = layers.fully_connected(x, 4, weights_regularizer=layers.l2_regularizer(0.1))
    b = layers.fully_connected(a, 2, None, biases_initializer=None, variables_collections=["mine"])
    again = layers.linear(x, 4, scope="fully_connected", reuse=True)
    c = layers.stack(b, layers.fully_connected, [3, (2, tf.tanh)])
    d = layers.repeat(c, 2, layers.fully_connected, 2, activation_fn=tf.sin, scope="twice")
    e = layers.bias_add(layers.relu6(m.floats(2, 1, 3), 2, trainable=False), tf.tanh)
    lists = [tf.get_collection("mine"), tf.model_variables(), tf.trainable_variables()]
    names = [t.name for t in (a, b, c, d)] + [str(e.shape.as_list())]
    values = [again, d, tf.losses.get_regularization_loss()]
    return m.report(values), list(map(described, lists)), names


def convolutional_layers(tf):
    slim, m = tf.contrib.slim, Model(tf)
    x = m.floats(2, 6, 5, 2)
    with slim.arg_scope([slim.conv2d, slim.max_pool2d], outputs_collections="ends"):
        with slim.arg_scope([slim.conv2d], activation_fn=tf.tanh, padding="VALID") as scope:
            a = slim.conv2d(x, 3, [2, 2])
        with slim.arg_scope(scope):
            b = slim.repeat(a, 2, slim.conv2d, 2, 1)
        c = slim.max_pool2d(b, 2, scope="pool")
    outputs = [
        slim.flatten(c),
        slim.conv2d(x, 2, 3, 2, normalizer_fn=slim.batch_norm, normalizer_params={"scale": True}),
        slim.conv2d(x, 2, 2, rate=2),
        slim.conv2d_transpose(x, 1, 3, 2),
        slim.conv1d(x[:, 0], 2, 3),
        slim.conv3d(x[:, None], 2, 2),
        slim.separable_conv2d(x, 3, 2, 2),
        slim.separable_conv2d(x, None, 3, stride=2),
        slim.avg_pool2d(x, [2, 3], 1, "SAME"),
        slim.pool(x, 2, "MAX"),
    ]
    ends = slim.utils.convert_collection_to_dict("ends")
    return m.report([digest(tf, y) for y in outputs]), {k: v.name for k, v in ends.items()}


def small_layers(tf):
    layers, m = tf.contrib.layers, Model(tf)
    x, ids = m.floats(2, 4), m.ints([[1, 0], [2, 2]])
    outputs = [
        layers.embed_sequence(ids, 3, 2),
        layers.one_hot_encoding(ids[0], 3, off_value=-1.0),
        layers.softmax(x),
        layers.unit_norm(x, 1),
        layers.maxout(x, 2),
        layers.dropout(x, 0.5, is_training=False),
        layers.dropout(x, 0.5, is_training=m.input(True), seed=3),
        tf.contrib.nn.alpha_dropout(x, 0.7, seed=2),
        layers.dense_to_sparse(ids).indices,
    ]
    return m.report(outputs)


def _normalized(tf, shape, training=None, **options):
    """Two steps of training and one of inference."""
    tf.reset_default_graph()
    m = Model(tf)
    x, phase = m.floats(*shape), m.input(True)
    options["is_training"] = phase if training is None else training
    y = tf.contrib.layers.batch_norm(x, decay=0.5, **options)
    updates = tf.get_collection(options.get("updates_collections") or "update_ops")
    with m.start() as sess:
        fetches = [digest(tf, y), updates]
        outputs = [sess.run(fetches, {**m.feed, phase: on})[0][1] for on in (True, True, False)]
        kept = sess.run(tf.global_variables())
    return described(tf.global_variables()), len(updates), outputs, kept


def batch_norm_updates(tf):
    return [
        _normalized(tf, (4, 2)),
        _normalized(tf, (4, 2), True, updates_collections=None, scale=True),
        _normalized(tf, (2, 3, 2, 2), scale=True, activation_fn=tf.nn.relu),
        _normalized(tf, (2, 3, 2, 2), updates_collections=None, center=False),
        _normalized(tf, (2, 3, 2), updates_collections="mine"),
    ]


def batch_norm_options(tf):
    return [
        _normalized(tf, (4, 2), True, zero_debias_moving_mean=True),
        _normalized(tf, (4, 2), True, batch_weights=f32([1, 2, 0, 1])),
        _normalized(tf, (4, 2), True, fused=False),
        _normalized(tf, (2, 2, 3), True, data_format="NCHW", updates_collections=None),
        _normalized(tf, (2, 3, 2, 2), True, trainable=False),
        _normalized(tf, (4, 2), False),
    ]


def other_normalizations(tf):
    layers, m = tf.contrib.layers, Model(tf)
    x = m.floats(2, 3, 2, 4)
    outputs = [
        layers.layer_norm(x),
        layers.layer_norm(x, scale=False, begin_norm_axis=-1, begin_params_axis=2),
        layers.instance_norm(x, activation_fn=tf.tanh),
        layers.instance_norm(x, data_format="NCHW"),
        layers.group_norm(x, 2),
    ]
    return m.report([digest(tf, y) for y in outputs], tf.add_n(outputs))


def initializers_and_regularizers(tf):
    layers, x = tf.contrib.layers, tf.constant(data(2, 3))
    makers = [
        layers.xavier_initializer(seed=1),
        layers.xavier_initializer(False, 2),
        layers.variance_scaling_initializer(seed=3),
        layers.variance_scaling_initializer(3.0, "FAN_OUT", True, 4),
    ]
    penalties = [
        layers.l1_regularizer(0.5)(x),
        layers.l1_l2_regularizer(0.5, 2.0)(x),
        layers.apply_regularization(layers.l2_regularizer(0.5), [x, 2 * x]),
        tf.losses.get_regularization_loss(),
    ]
    refused = [attempt(layers.l2_regularizer, 1), attempt(layers.l1_regularizer, -1.0)]
    values = run(tf, [[make([2, 1, 3]) for make in makers], penalties])
    return values, layers.l2_regularizer(0.0)(x), refused


def finding_and_restoring_variables(tf):
    slim = tf.contrib.slim
    with tf.variable_scope("net"):
        w = slim.model_variable("weights", [2], initializer=tf.ones_initializer())
        slim.variable("top/weights", [1], initializer=tf.ones_initializer())
    slim.local_variable(0.0, name="count")
    slim.get_or_create_global_step()
    found = [
        slim.get_model_variables(),
        slim.get_local_variables(),
        slim.get_variables("net/top"),
        slim.get_variables_by_name("weights"),
        slim.get_variables_by_suffix("step"),
        slim.get_variables_to_restore(exclude=["net/top"]),
        slim.filter_variables(tf.global_variables(), ["weights"], ["top"]),
    ]
    with start(tf) as sess:
        path, values = tf.train.Saver([w]).save(sess, "./saved"), []
        for restore in (
            slim.assign_from_checkpoint_fn(path, tf.global_variables(), True),
            lambda sess: sess.run(*slim.assign_from_checkpoint(path, {"net/weights": w})),
        ):
            slim.assign_from_values_fn({"net/weights": f32([3, 4])})(sess)
            values.append(sess.run(w))
            restore(sess)
            values.append(sess.run(w))
    missing = attempt(slim.assign_from_checkpoint, path, tf.global_variables())
    return list(map(described, found)), values, missing, slim.model_analyzer.analyze_vars([w])


def losses_and_metrics(tf):
    losses, metrics, m = tf.contrib.losses, tf.contrib.metrics, Model(tf)
    x, y, ids = m.floats(2, 3), m.input(f32([[0, 1, 0], [1, 0, 0]])), m.ints([1, 0])
    weights = m.input(f32([2, 0]))
    values = [
        losses.absolute_difference(x, y, weights),
        losses.mean_squared_error(x, y),
        losses.log_loss(tf.sigmoid(x), y, weights[:, None]),
        losses.hinge_loss(x, y),
        losses.cosine_distance(x, y, 1, weights),
        losses.sigmoid_cross_entropy(x, y, 2.0, 0.1),
        losses.softmax_cross_entropy(x, y, weights, 0.1),
        losses.sparse_softmax_cross_entropy(x, ids),
        losses.get_total_loss(),
        metrics.accuracy(ids, ids * 0),
        metrics.streaming_recall(x > 0, y > 0)[1],
        metrics.streaming_auc(tf.sigmoid(x), y > 0, None, 5)[1],
    ]
    return m.run(values)


def _stepped(tf, make_step):
    tf.reset_default_graph()
    w, table = tf.Variable([1.0, -2.0], name="w"), tf.Variable(data(3, 1), name="table")
    tf.add_to_collection("update_ops", tf.Variable(0, False, name="updates").assign_add(1))
    step = make_step(tf.reduce_sum(w * w) + tf.reduce_sum(tf.gather(table, [0, 2]) ** 2), w)
    summaries = [summary.op.name for summary in tf.get_collection("summaries")]
    return described(tf.global_variables()), after(tf, step, 2, tf.global_variables()), summaries


def training_steps(tf):
    def optimized(loss, w):
        step = tf.train.get_or_create_global_step()
        return tf.contrib.layers.optimize_loss(loss, step, 0.1, "Momentum", None, {w: 2.0}, 3.0)

    def created(loss, w):
        optimizer = tf.train.GradientDescentOptimizer(0.1)
        return tf.contrib.slim.learning.create_train_op(loss, optimizer, clip_gradient_norm=1.0)

    return _stepped(tf, optimized), _stepped(tf, created)


def optimizer_variants(tf):
    def stepped(optimizer, decay_only_w=False):
        """The gradients are constants, as TensorFlow's weight decay races with reads."""

        def make_step(loss, w):
            rows = tf.IndexedSlices(tf.constant([[1.0], [-3.0]]), tf.constant([0, 2]))
            pairs = [(tf.constant([2.0, 0.5]), w), (rows, tf.trainable_variables()[1])]
            chosen = {"decay_var_list": [w]} if decay_only_w else {}
            return optimizer.apply_gradients(pairs, **chosen)

        return _stepped(tf, make_step)

    opt = tf.contrib.opt
    return [
        stepped(opt.LazyAdamOptimizer(0.1)),
        stepped(opt.NadamOptimizer(0.1)),
        stepped(opt.AdamWOptimizer(0.2, 0.1)),
        stepped(opt.MomentumWOptimizer(0.2, 0.1, 0.9), decay_only_w=True),
    ]


@tol(1e-3, 1e-3)
def scipy_optimizer(tf):
    interface = tf.contrib.opt.ScipyOptimizerInterface
    w, b, unused = tf.Variable([[7.0, 7.0]]), tf.Variable(1.0), tf.Variable([2.0])
    target = tf.placeholder(tf.float32, [None])
    loss = tf.reduce_sum((w - target) ** 2) + (b + 2) ** 2
    results, losses, steps = [], [], []
    for options in (
        {"options": {"maxiter": 50}},
        {"var_to_bounds": {w: (1.5, np.inf)}},
        {"equalities": [w[0, 0] - b], "inequalities": [1 - w[0, 1]], "method": "SLSQP"},
    ):
        optimizer = interface(loss, **options)
        with start(tf) as sess:
            optimizer.minimize(sess, {target: [1, 2]}, [loss], steps.append, losses.append)
            results.append(sess.run([w, b, unused]))
            refused = attempt(interface(loss, bounds=[]).minimize, sess, {target: [1, 2]})
    return results, losses[0], steps[0].shape, refused


def hyperparameters(tf):
    h = tf.contrib.training.HParams(rate=0.1, sizes=[1, 2], name="a", deep=False, count=3)
    h.parse("rate=1e-3, sizes=[4, 5,6],name=b c,deep=true").parse_json('{"rate": 2}')
    h.add_hparam("more", 1)
    h.del_hparam("count")
    bad = ["other=1", "more=1.5", "more=1,more=2", "sizes=3", "more", "deep=maybe", "more=[1]"]
    errors = [attempt(h.parse, text) for text in bad] + [attempt(h.add_hparam, "rate", 1)]
    errors += [attempt(h.set_hparam, *pair) for pair in [("name", 1), ("rate", "1"), ("deep", 1)]]
    return h.values(), str(h), repr(h), h.to_json(), h.get("x", 4), "rate" in h, errors


def vocabularies(tf):
    kind = tf.contrib.learn.preprocessing.VocabularyProcessor
    texts = ["the cat's HTMLParser, the CamelCase café", "a well-known cat's the a", ""]
    results = []
    for least in (0, 1):
        processor = kind(5, least)
        rows = np.array(list(processor.fit_transform(texts)))
        processor.save("vocabulary")
        restored = kind.restore("vocabulary")
        new = list(restored.transform(["a new cat's"]))
        results.append([rows, new, list(restored.reverse(rows)), restored.vocabulary_._mapping])
    modes = tf.contrib.learn.ModeKeys
    return results, modes.TRAIN, modes.EVAL, modes.INFER


def conditional_random_fields(tf):
    crf, m = tf.contrib.crf, Model(tf)
    scores = m.floats(3, 4, 3) * tf.get_variable("gain", [3])
    tags, lengths = m.ints([[0, 1, 2, 2], [2, 0, 0, 0], [1, 1, 1, 1]]), m.ints([4, 2, 0])
    likelihood, transitions = crf.crf_log_likelihood(scores, tags, lengths)
    decoded, best = crf.crf_decode(scores, transitions, lengths)
    by_numpy = crf.viterbi_decode(data(5, 3), data(3, 3))
    return m.report([likelihood, decoded[:2], best], likelihood), by_numpy


def k_means(tf):
    results = []
    for options in ({}, {"distance_metric": "cosine", "use_mini_batch": True}):
        tf.reset_default_graph()
        m = Model(tf)
        graph = tf.contrib.factorization.KMeans(m.floats(6, 2), 2, **options).training_graph()
        # With more threads, TensorFlow may read the counts before or after it adds to them.
        with start(tf, config=tf.ConfigProto(inter_op_parallelism_threads=-1)) as sess:
            for op in (4, 5, 4, 5):
                sess.run(graph[op], m.feed)
            results.append(sess.run([graph[:4], tf.global_variables()], m.feed))
    return results


def slim_training_loop(tf):
    learning, w = tf.contrib.slim.learning, tf.Variable(1.0, name="w")
    step = learning.create_train_op(tf.exp(w), tf.train.GradientDescentOptimizer(0.1))
    loss = learning.train(step, "logs", number_of_steps=3, init_fn=lambda sess: w.load(2.0, sess))
    return loss, tf.train.load_variable("logs/model.ckpt-3", "w")
