"""`tf.train`: optimizers, the global step, rate schedules and moving averages."""

from graphjit.train.moving_averages import *
from graphjit.train.optimizer import *
from graphjit.train.optimizers import *
from graphjit.train.schedules import *
from graphjit.train.steps import *
