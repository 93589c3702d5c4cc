"""Time a training step of two small models, before and after `replace_pooling`."""

import argparse
import copy
import statistics
import time

import torch
from torch import nn

from numba_pool.torch import replace_pooling

CLASSES = 10


def convolution(inputs, outputs, size=3, stride=1):
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    """Halves the image and doubles the channels. The shortcut is averaged down."""

    def __init__(self, width):
        super().__init__()
        self.path = convolution(width, 2 * width, stride=2)
        self.shortcut = nn.Sequential(
            nn.AvgPool2d(2, ceil_mode=True), nn.Conv2d(width, 2 * width, 1, bias=False)
        )

    def forward(self, x):
        return self.path(x) + self.shortcut(x)


class ResNet(nn.Sequential):
    def __init__(self, width, stages):
        super().__init__(
            convolution(3, width, 7, 2),
            nn.MaxPool2d(3, 2, 1),
            *[Residual(width << stage) for stage in range(stages)],
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(width << stages, CLASSES),
        )


class SegNet(nn.Module):
    def __init__(self, width, stages):
        super().__init__()
        self.encoders = nn.ModuleList(convolution(width if i else 3, width) for i in range(stages))
        self.decoders = nn.ModuleList(convolution(width, width) for _ in range(stages - 1))
        self.decoders.append(nn.Conv2d(width, CLASSES, 3, padding=1))
        self.pool, self.unpool = nn.MaxPool2d(2, return_indices=True), nn.MaxUnpool2d(2)

    def forward(self, x):
        trail = []
        for encoder in self.encoders:
            features = encoder(x)
            x, indices = self.pool(features)
            trail.append((indices, features.shape))
        for decoder in self.decoders:
            x = decoder(self.unpool(x, *trail.pop()))
        return x


def batch_for(model, shape, device):
    """Return random images, and class probabilities for each image or each pixel."""
    pixels = shape[2:] if isinstance(model, SegNet) else ()
    targets = torch.randn(shape[0], CLASSES, *pixels, device=device).softmax(1)
    return torch.randn(shape, device=device), targets


def step(model, optimizer, images, targets):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images), targets).backward()
    optimizer.step()


def compare(model, batch, steps, rounds):
    """Return the median milliseconds of a step before and after. The two take turns."""
    wait = torch.cuda.synchronize if batch[0].is_cuda else lambda: None
    models = [model, replace_pooling(copy.deepcopy(model))]
    runs = [(each, torch.optim.SGD(each.parameters(), lr=0.01), []) for each in models]
    for _ in range(rounds + 1):
        for each, optimizer, times in runs:
            wait()
            start = time.perf_counter()
            for _ in range(steps):
                step(each, optimizer, *batch)
            wait()
            times.append((time.perf_counter() - start) * 1000 / steps)
    return [statistics.median(times[1:]) for _, _, times in runs]  # the first round compiles


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    if device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")
    if device == "cuda":
        hardware, width, images, turns = torch.cuda.get_device_name(), 64, 64, (5, 40)
    else:
        hardware, width, images, turns = f"{torch.get_num_threads()} CPU threads", 32, 8, (1, 9)

    print(f"PyTorch {torch.__version__} on {hardware}, eager, float32\n")
    print("| model | input | memory order | before (ms) | after (ms) | speed-up |")
    print("| --- | --- | --- | --- | --- | --- |")
    orders = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last}
    for build, side in ((ResNet, 224), (SegNet, 128)):
        for name, order in orders.items():
            torch.manual_seed(0)
            model, shape = build(width, 3).to(device, memory_format=order), (images, 3, side, side)
            pictures, targets = batch_for(model, shape, device)
            before, after = compare(model, (pictures.to(memory_format=order), targets), *turns)
            label = f"{build.__name__}-style | {'x'.join(map(str, shape))} | {name}"
            print(f"| {label} | {before:.2f} | {after:.2f} | {before / after:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
