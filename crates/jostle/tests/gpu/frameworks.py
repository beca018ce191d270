"""A protocol program whose job is a little work in the framework that its argument names."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

Job = Callable[[], object]


def eager() -> Job:
    import torch

    x = torch.randn(512, 512, device="cuda")
    thread = ThreadPoolExecutor(1)
    return lambda: thread.submit(lambda: (x @ x).sum().item()).result()


def graph_of(kernels: int) -> Job:
    import torch

    x = torch.randn(512, 512, device="cuda")
    x.add_(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(kernels):
            x.add_(1)
    # Reading the result shows that the graph ran, and keeps its tensor alive.
    before = x[0, 0].item()
    graph.replay()
    assert x[0, 0].item() > before
    return lambda: (x, graph.replay(), torch.cuda.synchronize())


def short_graph() -> Job:
    return graph_of(1)


def long_graph() -> Job:
    return graph_of(50)


def training() -> Job:
    import torch

    layer = torch.nn.Linear(512, 512, device="cuda")
    loss = layer(torch.randn(64, 512, device="cuda")).square().mean()
    # Only the backward pass, which PyTorch runs on a thread of its own.
    return lambda: (loss.backward(retain_graph=True), torch.cuda.synchronize())


def jax() -> Job:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    x = jax.numpy.ones((512, 512))
    function = jax.jit(lambda x: jax.numpy.sin(x) + 1)
    return lambda: function(x).block_until_ready()


def cupy() -> Job:
    import cupy

    x = cupy.ones(1 << 16)
    return lambda: (cupy.sin(x, x), cupy.cuda.Stream.null.synchronize())


def created() -> Job:
    from cuda.bindings import driver

    driver.cuInit(0)
    status, _context = driver.cuCtxCreate(None, 0, driver.cuDeviceGet(0)[1])
    assert status == driver.CUresult.CUDA_SUCCESS, status
    return cupy()


def cooperative() -> Job:
    import cupy

    source = """#include <cooperative_groups.h>
        extern "C" __global__ void meet() { cooperative_groups::this_grid().sync(); }"""
    kernel = cupy.RawKernel(source, "meet", enable_cooperative_groups=True)
    blocks = cupy.cuda.Device().attributes["MultiProcessorCount"]
    return lambda: (kernel((blocks,), (1024,), ()), cupy.cuda.Stream.null.synchronize())


def triton() -> Job:
    import torch
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def number(out):
        tl.store(out + tl.program_id(0), tl.program_id(0))

    out = torch.zeros(256, dtype=torch.int32, device="cuda")
    return lambda: (number[(256,)](out), torch.cuda.synchronize())


job = globals()[sys.argv[1]]()
for _ in range(3):
    job()
with os.fdopen(3, "w", buffering=1) as replies:
    print("ready", file=replies)
    for _ in sys.stdin:
        job()
        print("done", file=replies)
