"""The usual tags of a saved model's meta graphs."""

SERVING, TRAINING, GPU, TPU = "serve", "train", "gpu", "tpu"
