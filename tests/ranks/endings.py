"""A Horovod program whose rank 1 runs the statement that it is given, while the others go on."""

import os  # noqa: F401
import sys
import threading  # noqa: F401

import horovod.tensorflow as hvd
import tensorflow as tf

hvd.init()
total = hvd.allreduce(tf.constant(1), op=hvd.Sum)
with tf.Session() as sess:
    assert sess.run(total) == hvd.size()
    if hvd.rank() == 1:
        exec(sys.argv[1])
    print("the total is", sess.run(total))
