"""A character RNN: two LSTM layers learn a text, and then a loop in the graph writes some more."""

import argparse
from pathlib import Path

import numpy as np

import graphjit as tf

POEM = """'Twas brillig, and the slithy toves did gyre and gimble in the wabe:
All mimsy were the borogoves, and the mome raths outgrabe.
Beware the Jabberwock, my son! The jaws that bite, the claws that catch!
Beware the Jubjub bird, and shun the frumious Bandersnatch!
"""  # Lewis Carroll, 1871
BATCH, STEPS, UNITS = 32, 32, 64

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--text", type=Path, help="a file to learn from; by default, a short poem")
parser.add_argument("--steps", type=int, default=300)
args = parser.parse_args()
text = args.text.read_text() if args.text else POEM
if len(text) <= STEPS + 1:
    parser.error(f"the text must be longer than {STEPS + 1} characters")
alphabet, codes = np.unique(list(text), return_inverse=True)

tf.set_random_seed(0)
embedding = tf.get_variable("embedding", [len(alphabet), 16])
cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.LSTMCell(UNITS) for _ in range(2)])
to_logits = tf.layers.Dense(len(alphabet))

# Both sizes are left open, so the same graph reads batches to train on and a prompt.
characters = tf.placeholder(tf.int32, [None, None])
outputs, state = tf.nn.dynamic_rnn(cell, tf.gather(embedding, characters[:, :-1]), dtype=tf.float32)
loss = tf.losses.sparse_softmax_cross_entropy(characters[:, 1:], to_logits(outputs))
train = tf.train.AdamOptimizer(0.01).minimize(loss)


def write_one(carried, _):
    last, state = carried
    output, state = cell(tf.gather(embedding, last), state)
    return tf.argmax(to_logits(output), 1, output_type=tf.int32), state


written = tf.scan(write_one, tf.range(80), (characters[:, -1], state))[0][:, 0]

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    rng = np.random.default_rng(0)
    for step in range(args.steps + 1):
        starts = rng.integers(len(codes) - STEPS, size=[BATCH, 1])
        value, _ = sess.run([loss, train], {characters: codes[starts + np.arange(STEPS + 1)]})
        if step % 100 == 0:
            print(f"step {step} loss {value:.3f}")
    print(text[:12] + "".join(alphabet[sess.run(written, {characters: [codes[:12]]})]))
