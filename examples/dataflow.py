"""The dataflow graph of b*b - a*c*5: building it computes nothing, and a session runs it."""

import graphjit as tf

a, b, c = (tf.placeholder(tf.float32, name=name) for name in "abc")
result = b * b - a * c * 5

for op in tf.get_default_graph().get_operations():
    print(f"{op.name:8} = {op.type}({', '.join(x.op.name for x in op.inputs)})")

with tf.Session() as sess:
    print("scalars:", sess.run(result, {a: 1, b: 7, c: 2}))
    feed = {a: [1, 2, 3], b: [4, 5, 6], c: [1, 1, 2]}
    print("vectors:", sess.run(result, feed))
    print(sess.explain(result, feed))
