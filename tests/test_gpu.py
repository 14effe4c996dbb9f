"""What can be checked of the GPU back end without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphjit as tf
from graphjit.gpu import discovery
from graphjit.gpu.executable import print_plan
from graphjit.gpu.kernels.source import copy_kernel, report_kernel
from graphjit.gpu.machine import Gpu
from graphjit.gpu.plan import make_plan
from graphjit.session import compiling

ROOT = Path(__file__).parent.parent
H100 = Gpu((9, 0), 132, toolchain="test")
sys.path.append(str(ROOT / "benchmarks"))
pytest.importorskip("numba_cuda")

import engine_tf1  # noqa: E402
from workloads import WORKLOADS  # noqa: E402


def test_on_the_simulator():
    """Numba reads the setting once, so this takes a process of its own."""
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "GRAPHJIT_SIMULATED_GPUS": "2"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/gpu"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-5000:]


def sources_for(name, monkeypatch):
    problem = WORKLOADS[name].problem()
    _, placeholders, fetches = engine_tf1.define(tf, problem, fixed_batch=False)
    feed_dict = dict(zip(placeholders, problem.batches[0], strict=True))
    return sources_of_run(fetches, feed_dict, monkeypatch)


def sources_of_run(fetches, feed_dict, monkeypatch):
    """Our own kernels, and the calls of libraries."""
    programs = []
    monkeypatch.setattr(compiling, "_explain_for", lambda program, _: programs.append(program))
    tf.Session().explain(fetches, feed_dict)
    sources, grids = print_plan(make_plan(*programs, H100), H100)
    return [sources[x] for x in grids], {sources[x].name for x in sources if x not in grids}


@pytest.fixture(scope="module")
def compiled():
    return {}


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_kernel_of_the_benchmark_compiles_to_ptx(name, monkeypatch, compiled):
    from graphjit.gpu.compiler import ptx_of

    sources, calls = sources_for(name, monkeypatch)
    for source in sources:
        if source.name not in compiled:
            compiled[source.name] = ptx_of(source.text, source.name, H100)
        assert f".entry {source.name}(" in compiled[source.name]
    ptx = "".join(compiled[source.name] for source in sources)
    assert ".extern" not in ptx  # what NVVM makes of an intrinsic that it lacks
    if name == "elementwise":
        assert len(sources) == 1 and "ld.global.v4.f32" in ptx and "shfl.sync" in ptx
    is_large = name in ("attention", "lstm", "mlp_wide")
    assert calls == ({"contract_cublas_gemm"} if is_large else set())


def test_cudnn_takes_convolutions_if_it_may_use_tensor_cores(monkeypatch):
    monkeypatch.setenv("GRAPHJIT_TF32", "1")
    _, calls = sources_for("cnn", monkeypatch)
    assert calls == {"contract_cudnn_convolution", "contract_cudnn_filter_gradient"}


@pytest.mark.parametrize("capability", [(7, 5), (9, 0), (12, 0)])
def test_kernels_become_machine_code_for_old_and_new_gpus(capability, monkeypatch):
    from graphjit.gpu.compiler import compile_kernel

    sources, _ = sources_for("softmax_mnist", monkeypatch)
    for source in (*sources[:3], copy_kernel(H100), report_kernel(H100)):
        assert compile_kernel(source.text, source.name, capability, 256).startswith(b"\x7fELF")


def test_a_wide_epilogue_checks_its_lanes_flushes_denormals_and_divides_exactly(monkeypatch):
    from graphjit.gpu.compiler import compile_kernel, ptx_of

    x = tf.placeholder(tf.float32, [8192, 64])
    y = 3 / tf.check_numerics(x @ x[:64], "product")
    (source,), _ = sources_of_run(y, {x: np.ones(x.shape)}, monkeypatch)
    ptx = ptx_of(source.text, source.name, H100)
    assert "fma.rn.ftz.f32" in ptx and "div.rn.ftz.f32" in ptx and "fma.rn.f32" not in ptx
    assert compile_kernel(source.text, source.name, H100.capability, H100.threads)


def test_nothing_of_cuda_is_imported_without_a_gpu():
    script = """
import sys, numpy as np, graphjit as tf
x = tf.placeholder(tf.float32, [None, 1000])
y, session = tf.layers.dense(x, 1000), tf.Session()
session.run(tf.global_variables_initializer())
session.run(y, {x: np.ones((2, 1000))})
print(len(session.list_devices()), [name for name in sys.modules if "cuda" in name.split(".")])
"""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GRAPHJIT_DEVICE": ""}
    for _ in range(2):  # the second has a warm cache, and so does not import Numba
        printed = subprocess.check_output(
            [sys.executable, "-c", script], env=environment, text=True
        )
    assert printed == "1 []\n"


@pytest.mark.parametrize(
    ("numba_cuda", "numpy", "count"),
    [("0.30.4", "2.4.6", 2), ("0.30.4", "2.5.2", 0), ("0.20.0", "2.4.6", 0)],
)
def test_a_gpu_is_left_alone_if_its_compiler_would_fail(numba_cuda, numpy, count, monkeypatch):
    monkeypatch.setattr(discovery, "count_present", lambda: 2)
    monkeypatch.setattr(discovery, "numba_version", lambda _: numba_cuda)
    monkeypatch.setattr("numpy.__version__", numpy)
    assert discovery.count_gpus.__wrapped__() == count
