"""`tensorflow.python`: TensorFlow's private modules, which programs import all the same.

Each shows the public names of the namespaces beside it. The files of this package hold the few
names that TensorFlow has nowhere else.
"""

from graphjit.compat.forwarding import add_modules as _add_modules

_MODULES = {
    "client.device_lib": "tf.config.devices",
    "client.session": "tf",
    "client.timeline": "tf.python.tracing",
    "data": "tf.data",
    "data.ops.dataset_ops iterator_ops readers": "tf.data",
    "data.util.nest": "tf.python.structures tf.nest",
    "eager.backprop context def_function": "tf",
    "estimator.estimator model_fn run_config training": "tf.estimator",
    "framework.constant_op dtypes importer random_seed sparse_tensor": "tf",
    "framework.errors errors_impl": "tf.errors",
    "framework.graph_io": "tf.io",
    "framework.graph_util graph_util_impl": "tf.graph_util",
    "framework.ops": "tf",
    "framework.smart_cond": "tf.python.building",
    "framework.tensor_shape": "tf.python.shapes tf.graph.shapes",
    "framework.tensor_util": "tf.python.building tf",
    "framework.test_util": "tf.python.testing tf.test",
    "keras": "tf.keras",
    "layers.base convolutional core layers normalization pooling": "tf.layers",
    "layers.utils": "tf.python.building",
    "lib.io.file_io": "tf.python.files",
    "lib.io.python_io tf_record": "tf.io",
    "ops.array_ops gen_array_ops clip_ops functional_ops script_ops": "tf",
    "ops.check_ops logging_ops gen_logging_ops data_flow_ops gen_data_flow_ops": "tf",
    "ops.control_flow_ops": "tf.python.building tf",
    "ops.custom_gradient gradients gradients_impl tensor_array_ops template": "tf",
    "ops.distributions.bernoulli categorical distribution kullback_leibler normal": (
        "tf.distributions"
    ),
    "ops.embedding_ops candidate_sampling_ops nn nn_impl nn_ops gen_nn_ops rnn": "tf.nn",
    "ops.gradient_checker": "tf.test",
    "ops.image_ops image_ops_impl gen_image_ops": "tf.image",
    "ops.init_ops": "tf.python.initializing tf",
    "ops.io_ops parsing_ops": "tf.io tf",
    "ops.linalg_ops sparse_ops string_ops standard_ops": "tf",
    "ops.lookup_ops": "tf.lookup tf",
    "ops.losses.losses losses_impl": "tf.losses",
    "ops.math_ops gen_math_ops special_math_ops": "tf tf.math",
    "ops.metrics metrics_impl": "tf.metrics",
    "ops.random_ops gen_random_ops": "tf tf.random",
    "ops.rnn_cell rnn_cell_impl": "tf.nn.rnn_cell",
    "ops.state_ops variable_scope variables resource_variable_ops partitioned_variables": "tf",
    "platform.app": "tf.app",
    "platform.flags": "tf.flags",
    "platform.gfile": "tf.gfile",
    "platform.googletest test": "tf.test",
    "platform.tf_logging": "tf.logging",
    "pywrap_tensorflow": "tf.train",
    "saved_model": "tf.saved_model",
    "summary.summary": "tf.summary",
    "summary.summary_iterator": "tf.train",
    "training.device_setter server_lib session_manager": "tf.train",
    "training.adadelta adagrad adam ftrl gradient_descent momentum optimizer rmsprop": "tf.train",
    "training.basic_session_run_hooks monitored_session session_run_hook": "tf.train",
    "training.checkpoint_management checkpoint_utils saver": "tf.train",
    "training.coordinator input queue_runner queue_runner_impl supervisor": "tf.train",
    "training.learning_rate_decay training training_util": "tf.train",
    "training.moving_averages": "tf.train.moving_averages",
    "util.compat": "tf.compat",
    "util.deprecation deprecation_wrapper module_wrapper": "tf.python.deprecating",
    "util.nest": "tf.python.structures tf.nest",
}

_add_modules(__name__, _MODULES)
