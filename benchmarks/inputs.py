"""Times training steps that are fed by queue runners and by record files.

python benchmarks/inputs.py                      # graphjit
python benchmarks/inputs.py tensorflow.compat.v1 # in a Python that has TensorFlow
"""

import importlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

tf = importlib.import_module(sys.argv[1] if len(sys.argv) > 1 else "graphjit")
tf.disable_v2_behavior()

ROWS, BATCH, STEPS, ROUNDS = 5000, 64, 60, 5
random = np.random.RandomState(0)
PIXELS = random.randint(0, 256, (ROWS, 784)).astype(np.uint8)
LABELS = random.randint(0, 10, ROWS)


def shuffled(x, label):
    return tf.train.shuffle_batch([x, label], BATCH, 1000 + 3 * BATCH, 1000, num_threads=2)


def slices(folder):
    return shuffled(*tf.train.slice_input_producer([PIXELS / np.float32(255), LABELS]))


def csv_lines(folder):
    np.savetxt(folder / "csv", np.column_stack([LABELS, PIXELS[:, :8]]), "%d", ",")
    _, line = tf.TextLineReader().read(tf.train.string_input_producer([str(folder / "csv")]))
    label, *columns = tf.decode_csv(line, [[0]] + [[0.0]] * 8)
    return shuffled(tf.stack(columns) / 255, label)


def _records(folder):
    with tf.python_io.TFRecordWriter(path := str(folder / "records")) as writer:
        for pixels, label in zip(PIXELS, LABELS, strict=True):
            example = tf.train.Example()
            example.features.feature["image"].bytes_list.value.append(pixels.tobytes())
            example.features.feature["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())
    return [path]


def _decoded(record, parse=tf.parse_single_example, shape=(784,)):
    features = {
        "image": tf.FixedLenFeature([], tf.string),
        "label": tf.FixedLenFeature([], tf.int64),
    }
    parsed = parse(record, features)
    image = tf.reshape(tf.decode_raw(parsed["image"], tf.uint8), shape)
    return tf.cast(image, tf.float32) / 255, parsed["label"]


def record_reader(folder):
    _, record = tf.TFRecordReader().read(tf.train.string_input_producer(_records(folder)))
    return shuffled(*_decoded(record))


def record_dataset(folder):
    dataset = tf.data.TFRecordDataset(_records(folder)).map(_decoded).shuffle(1000).repeat()
    return dataset.batch(BATCH).make_one_shot_iterator().get_next()


def batched_record_dataset(folder):
    dataset = tf.data.TFRecordDataset(_records(folder)).shuffle(1000).repeat().batch(BATCH)
    dataset = dataset.map(lambda x: _decoded(x, tf.parse_example, (-1, 784)))
    return dataset.make_one_shot_iterator().get_next()


def microseconds_a_step(pipeline):
    with tempfile.TemporaryDirectory() as folder, tf.Graph().as_default():
        x, labels = pipeline(Path(folder))
        logits = tf.matmul(x, tf.Variable(tf.zeros([x.shape[1], 10])))
        loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
        train, times = tf.train.GradientDescentOptimizer(0.1).minimize(loss), []
        with tf.train.MonitoredSession() as sess:
            for _ in range(ROUNDS + 1):
                start = np.array([time.perf_counter(), time.process_time()])
                for _ in range(STEPS):
                    sess.run(train)
                times.append([time.perf_counter(), time.process_time()] - start)
    return np.median(times[1:], axis=0) / STEPS * 1e6


if __name__ == "__main__":
    for pipeline in (slices, csv_lines, record_reader, record_dataset, batched_record_dataset):
        elapsed, busy = microseconds_a_step(pipeline)
        print(f"{pipeline.__name__:24}{elapsed:6.0f} us a step,{busy:6.0f} us of CPU", flush=True)
