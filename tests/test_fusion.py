"""What the passes make of common graphs. These count kernels and buffers, and never time them."""

import re

import numpy as np
import pytest
from random_programs import run_compiled

import graphjit as tf
from graphjit import ir
from graphjit.codegen import compiler
from graphjit.codegen.host import host_machine
from graphjit.codegen.source import print_kernel
from graphjit.passes.plan import make_plan
from graphjit.runtime.dataflow import describe_kernels
from graphjit.runtime.executable import Executable
from graphjit.runtime.explanation import Explanation


def explain(fetches, *placeholders):
    sess = tf.Session()
    sess.run(tf.global_variables_initializer())
    feeds = {x: np.zeros([n or 50 for n in x.shape.as_list()]) for x in placeholders}
    return sess.explain(fetches, feeds)


def kinds(explanation):
    return [kernel.name.partition("_")[0] for kernel in explanation.kernels]


def batch(*shape, dtype=tf.float32):
    return tf.placeholder(dtype, [None, *shape])


def weights(*shape):
    return tf.Variable(np.ones(shape, np.float32))


def test_elementwise_ops_and_views_are_one_kernel():
    x = batch(40)
    padded = tf.pad(tf.tanh(x), [[0, 0], [1, 1]])
    assert kinds(explain(tf.exp(padded[:, 2:] * x) - x[:, ::-1], x)) == ["map"]


def test_a_reduction_takes_its_producers_and_its_consumers():
    x = batch(40)
    assert kinds(explain(tf.sqrt(tf.reduce_sum(tf.square(x - 1), 1)) * 2, x)) == ["reduce"]


def test_sibling_reductions_share_a_pass():
    x = batch(40)
    assert kinds(explain([tf.reduce_sum(x, 1), tf.reduce_max(x * x, 1)], x)) == ["reduce"]


def test_bias_and_activation_are_the_epilogue_of_the_product():
    x = batch(40)
    (kernel,) = explain(tf.nn.relu(tf.nn.bias_add(x @ weights(40, 30), weights(30))), x).kernels
    assert {"matmul", "BiasAdd", "Relu"} <= set(kernel.ops)


def test_a_large_weight_is_updated_in_the_epilogue_of_its_gradient():
    x = batch(300)
    step = tf.train.AdamOptimizer().minimize(tf.reduce_sum(tf.square(x @ weights(300, 200))))
    (kernel,) = [each for each in explain(step, x).kernels if each.loops[:2] == (300, 200)]
    stored = set(re.findall(r"store\((\w+)", kernel.source))
    assert kernel.name.startswith("contract") and len(stored) == 3


def test_forward_and_backward_passes_are_one_chain():
    x = y = batch(20)
    for _ in range(3):
        y = tf.tanh(y @ weights(20, 20) + weights(20))
    step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(tf.square(y)))
    products = [kernel for kernel in explain(step, x).kernels if "contract" in kernel.name]
    assert len(products) == 8 and len({kernel.chain for kernel in products}) == 1


def test_unrolled_steps_share_their_kernels_and_one_weight_gradient():
    def kernels(steps):
        tf.reset_default_graph()
        x, w = batch(steps, 100), weights(200, 100)
        h = tf.zeros_like(x[:, 0])
        for row in tf.unstack(x, axis=1):
            h = tf.tanh(tf.concat([row, h], 1) @ w)
        return explain(tf.gradients(tf.reduce_sum(h), w), x).kernels

    few, many = kernels(40), kernels(80)
    assert len({each.name for each in many}) <= len({each.name for each in few}) + 2 < 16
    assert sum(each.loops[:2] == (200, 100) and "contract" in each.name for each in many) == 1


def test_an_embedding_update_never_passes_over_the_table():
    ids, table = batch(dtype=tf.int32), weights(10_000, 8)
    loss = tf.reduce_sum(tf.square(tf.gather(table, ids)))
    kernels = explain(tf.train.GradientDescentOptimizer(0.1).minimize(loss), ids).kernels
    assert not any(10_000 in kernel.loops or 80_000 in kernel.loops for kernel in kernels)


def test_upsampling_stores_no_gathered_rows():
    x = batch(8, 8, 16)
    kernels = explain(tf.image.resize_bilinear(x, [16, 16]), x).kernels
    assert [len(kernel.loops) for kernel in kernels] == [1, 4, 4]


def test_each_of_a_chain_of_scatters_is_recorded_after_just_one():
    x = y = ir.parameter("x", (9, 4), "float32")
    rows = ir.parameter("rows", (9,), "int32")
    for _ in range(20):
        y = ir.scatter("add", y, x, rows)
    names = {"input": ["x", "rows"], "output": ["y"]}
    records = describe_kernels(Executable(ir.Program((x, rows), (y,))), names)
    assert max(len(record["after"]) for record in records) == 1


def test_other_numbers_and_sizes_give_the_same_source():
    x, y = batch(300), batch(500)
    assert explain(x * 0.3, x).kernels[0].name == explain(y * 0.7, y).kernels[0].name


def test_a_product_with_two_readers_is_rounded():
    x, y = batch(), batch()
    assert "fma(" in explain(x * y + x, x, y).source
    assert "fma(" not in explain([x * y + x, x * y - y], x, y).source


def test_op_names_stay_comments():
    with ir.originating_from("evil\nimport os"):
        x = ir.parameter("x", (5,), "float32")
        program = ir.Program((x,), (ir.apply("exp", x),))
    lines = Explanation.on_cpu(program).source.splitlines()
    assert lines[0] == r"# 'evil\nimport os'" and lines[1] == "@njit"


def plan_of(outputs, inputs, state=(), updates=None):
    program = ir.Program(tuple(inputs), tuple(outputs), (), tuple(state), updates or {})
    return make_plan(program, host_machine())


def statements(plan):
    return [each for chain in plan.chains for kernel in chain.kernels for each in kernel.statements]


def test_temporaries_share_memory():
    x = y = ir.parameter("x", (64, 64), "float32")
    for _ in range(30):
        y = ir.contract(y, "km", y, "kn", "mn")
    assert len(plan_of([y], [x]).memory.arena) <= 4


def test_rows_between_kernels_of_a_chain_live_in_scratch():
    x = ir.parameter("x", (ir.Guards().symbol(9), 64), "float32")
    w = ir.constant(np.ones((64, 64), np.float32))
    memory = plan_of(
        [ir.contract(ir.contract(x, "mk", w, "kn", "mn"), "mk", w, "kn", "mn")], [x]
    ).memory
    assert not memory.arena and list(memory.row_strides.values()) == [64]


@pytest.mark.parametrize(("columns", "pitch"), [(256, 272), (203, 208)])
def test_wide_rows_that_feed_a_product_are_an_odd_number_of_lines_apart(columns, pitch):
    x = ir.parameter("x", (ir.Guards().symbol(9), columns), "float32")
    y = ir.apply("abs", x)
    program = ir.Program((x,), (ir.contract(y, "km", y, "kn", "mn"), ir.reduce("add", y, [1])))
    executable = Executable(program)
    assert any(each.target.index.steps == (pitch, 1) for each in statements(executable.plan))
    value = np.random.default_rng(0).integers(-3, 4, (9, columns)).astype(np.float32)
    product, sums = run_compiled(executable, [value], [], {"n0": 9})
    np.testing.assert_array_equal(product, abs(value).T @ abs(value))
    np.testing.assert_array_equal(sums, abs(value).sum(1))


def test_the_gradient_of_a_pooled_relu_keeps_bools_and_computes_no_positions():
    x = batch(32, 32, 8)
    y = tf.nn.max_pool(tf.nn.relu(x), 2, 2, "VALID")
    plan = explain(tf.gradients(tf.square(y - tf.reduce_mean(y)), x), x)
    assert all(
        "n0" in repr(kernel.loops) or "parts" in repr(kernel.loops) for kernel in plan.kernels
    )
    assert '"bool*"' in plan.source


@pytest.mark.parametrize(("backwards", "steps"), [(False, 1), (True, 2)])
def test_state_is_updated_in_place_unless_it_is_read_elsewhere(backwards, steps):
    v = ir.parameter("v", (100,), "float32")
    new = ir.apply("add", v, ir.reverse(v, [0]) if backwards else 1)
    assert len(statements(plan_of([], [], [v], {v: new}))) == steps


def test_a_loop_over_scalars_stays_in_one_kernel():
    go, n = ir.parameter("go", (), bool), ir.parameter("n", (), "int32")
    body = ir.Program(
        (), (), (), (go, n), {go: ir.apply("less", n, 10**5), n: ir.apply("add", n, 1)}
    )
    first = ir.parameter("first", (), "int32")
    plan = plan_of([ir.loop(body, [ir.constant(True), first], [])[1][1]], [first])
    assert sum(bool(kernel.repeats_while) for chain in plan.chains for kernel in chain.kernels) == 1


@pytest.mark.skipif(host_machine().is_arm, reason="reads x86 assembly")
@pytest.mark.parametrize("function", ["sqrt", "exp", "tanh"])
def test_hot_loops_are_vector_code(function):
    x = ir.parameter("x", (1000,), "float32")
    (chain,) = plan_of([ir.reduce("add", ir.apply(function, x), [0])], [x]).chains
    source = print_kernel(chain.kernels[0], host_machine())
    assembly = compiler.assembly_of(source.text, source.name)
    register = {16: "xmm", 32: "ymm", 64: "zmm"}[host_machine().vector_bytes]
    assert re.search(rf"addps.*%{register}", assembly) and "call" not in assembly


@pytest.mark.skipif(not host_machine().has("avx512bw"), reason="reads AVX-512 assembly")
def test_an_epilogue_takes_no_registers_from_the_tile():
    x = batch(256)
    step = tf.train.AdamOptimizer().minimize(tf.reduce_sum(tf.square(x @ weights(256, 256))))
    (kernel,) = [each for each in explain(step, x).kernels if each.loops[:2] == (256, 256)]
    blocks = re.split(r"\n\.LBB|\tj\w+\t", compiler.assembly_of(kernel.source, kernel.name))
    (loop,) = [block for block in blocks if block.count("vfmadd") >= 24]
    assert not re.search(r"zmm.*\(%rsp\)|\(%rsp\).*zmm", loop)


def test_equal_products_cancel_exactly():
    x, y, value = batch(), batch(), np.linspace(0.1, 9, 50, dtype=np.float32)
    assert not tf.Session().run(tf.sqrt(x * x - y * y), {x: value, y: value}).any()


def test_both_operands_of_a_product_may_lie_in_one_buffer():
    x, value = tf.placeholder(tf.float32, [6, 4]), np.arange(24.0).reshape(6, 4)
    product = tf.Session().run(x[2:] @ x[:4], {x: value})
    np.testing.assert_array_equal(product, value[2:] @ value[:4])


def test_a_concatenation_hoisted_from_a_loop_is_whole_before_it_starts():
    a, inner = (ir.parameter("a", (3,), "float32") for _ in range(2))
    go, total = ir.parameter("go", (), bool), ir.parameter("total", (9,), "float32")
    joined = ir.concat([ir.concat([inner, ir.apply("negative", inner)], 0), inner], 0)
    updates = {go: ir.constant(False), total: ir.apply("add", total, joined)}
    first = [ir.constant(True), ir.full((9,), 1, "float32")]
    last = ir.loop(ir.Program((inner,), (), (), (go, total), updates), first, [a])[1][1]
    (result,) = run_compiled(Executable(ir.Program((a,), (last,))), [np.float32([1, 2, 3])], [], {})
    assert result.tolist() == [2, 3, 4, 0, -1, -2, 2, 3, 4]


def test_many_readers_of_many_pieces_need_few_edges():
    x = ir.parameter("x", (200, 2), "float32")
    pieces = [ir.apply("negative", ir.narrow(x, 0, n, 1)) for n in range(200)]
    joined = ir.concat(pieces, 0)
    outputs = [ir.reduce("add", ir.narrow(joined, 0, n, 2), [0]) for n in range(199)]
    assert sum(len(each.after) for each in statements(plan_of(outputs, [x]))) < 5000
    value = np.arange(400, dtype=np.float32).reshape(200, 2)
    results = run_compiled(Executable(ir.Program((x,), tuple(outputs))), [value], [], {})
    np.testing.assert_array_equal(results, -value[1:] - value[:-1])
