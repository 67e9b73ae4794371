"""Train a small network on made-up images. It has no marks, and its data loader is too slow.

Try it:  pyroctx run --tools timer,gpu --instrument torch examples/train.py [STEPS]
"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        # The blur stands for decoding and augmenting an image.
        noise = torch.rand(3, 132, 132)
        return nn.functional.avg_pool2d(noise, 5, stride=1), index % 10


def main() -> None:
    steps = int(sys.argv[1]) if sys.argv[1:] else 200
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = [nn.Conv2d(3, 64, 8, stride=8), nn.Flatten(), nn.Linear(64 * 16 * 16, 10)]
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for images, classes in DataLoader(Images(64 * steps), batch_size=64):
        loss = nn.functional.cross_entropy(model(images.to(device)), classes.to(device))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"{steps} steps on {device}, loss {loss.item():.2f}")


if __name__ == "__main__":
    main()
