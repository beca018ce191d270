"""Trains a small transformer for ever. It knows nothing of Jostle."""

from itertools import count

import torch


def main() -> None:
    layout = {"device": "cuda", "dtype": torch.bfloat16}
    layer = torch.nn.TransformerEncoderLayer(2048, 16, 8192, batch_first=True, **layout)
    model = torch.nn.TransformerEncoder(layer, num_layers=4)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randn(16, 1024, 2048, **layout)
    for step in count(1):
        optimiser.zero_grad()
        loss = model(tokens).square().mean()
        loss.backward()
        optimiser.step()
        print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
