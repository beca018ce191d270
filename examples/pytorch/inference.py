"""A PyTorch inference service that follows Jostle's line protocol."""

import os
import sys
import time

import torch

REPLIES = 3
WARM_UPS = 20


def main() -> None:
    layer = torch.nn.TransformerEncoderLayer(d_model=768, nhead=12, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, num_layers=6).half().cuda().eval()
    request = torch.randn(1, 128, 768, dtype=torch.half, device="cuda")

    def infer() -> None:
        with torch.inference_mode():
            model(request)
        torch.cuda.synchronize()

    for _ in range(WARM_UPS):
        infer()

    with os.fdopen(REPLIES, "w", buffering=1) as jostle:
        print("ready", file=jostle)
        for _release in sys.stdin:
            infer()
            print("done", time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW), file=jostle)


if __name__ == "__main__":
    main()
