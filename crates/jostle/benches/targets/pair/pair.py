"""The programs of the benchmark `pair`. The argument names one."""

import os
import sys
import time
from collections.abc import Callable

import torch
import torchvision


def service() -> Callable[[], None]:
    layout = {"device": "cuda", "dtype": torch.half, "memory_format": torch.channels_last}
    model = torchvision.models.resnet50().eval().requires_grad_(False).to(**layout)
    images = torch.rand(4, 3, 224, 224).to(**layout)
    model(images)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        model(images)
    # The graph does not keep its weights and its input alive.
    return lambda _kept=(model, images): graph.replay()


def training() -> Callable[[], None]:
    layout = {"device": "cuda", "dtype": torch.bfloat16}
    layer = torch.nn.TransformerEncoderLayer(2048, 16, 8192, batch_first=True, **layout)
    model = torch.nn.TransformerEncoder(layer, num_layers=4)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randn(16, 1024, 2048, **layout)

    def step() -> None:
        optimiser.zero_grad()
        model(tokens).square().mean().backward()
        optimiser.step()

    return step


def follow_protocol(job: Callable[[], None]) -> None:
    for _ in range(3):
        job()
    torch.cuda.synchronize()
    with os.fdopen(3, "w", buffering=1) as replies:
        print("ready", file=replies)
        for _ in sys.stdin:
            job()
            torch.cuda.synchronize()
            print("done", time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW), file=replies)


if __name__ == "__main__":
    follow_protocol({"service": service, "training": training}[sys.argv[1]]())
