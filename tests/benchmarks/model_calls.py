"""Time `numba_pool.torch` against PyTorch on the pooling calls that real models make.

model_calls.json lists calls made by models of timm and torchvision. A row is the model, the
function, the shape without the batch, the positional arguments and the keywords.

The tables are Markdown. The exit status is 1 if a call raised or gave a wrong result, but not if
a target was missed. NUMBA_NUM_THREADS sets the threads of both contenders.
"""

import argparse
import functools
import json
import re
import statistics
import sys
import time
import traceback
from pathlib import Path
from typing import NamedTuple

import measuring
import numpy as np
import torch

import numba_pool.torch

LIBRARIES = numba_pool.torch, torch.nn.functional  # every pair below is in this order
ROUNDS = {"cpu": 9, "cuda": 15}
TURN = 0.002  # seconds of back-to-back calls in one turn
WORST = 5


class Call(NamedTuple):
    model: str
    function: str
    shape: list
    arguments: list
    keywords: dict

    def __str__(self):
        values = [*self.arguments, *self.keywords.values()]
        window = ", ".join(str(value).replace(" ", "") for value in values)
        return f"{self.model} {self.function}({'x'.join(map(str, self.shape))}, {window})"


class Setting(NamedTuple):
    name: str
    device: str
    batch: int  # 3d calls take an eighth of it
    channels_last: bool
    training: bool  # forward and backward
    mean: float  # the least speed-up in the geometric mean
    tenth: float  # the least speed-up that nine calls in ten beat
    dtype: torch.dtype = torch.float32
    graph: bool = False  # replayed as a CUDA graph, which leaves only the kernels


SETTINGS = [
    Setting("cpu-image-contiguous", "cpu", 1, False, False, 4.5, 0.7),
    Setting("cpu-image-channels-last", "cpu", 1, True, False, 1.4, 0.7),
    Setting("cpu-training-contiguous", "cpu", 8, False, True, 3, 0.9),
    Setting("cpu-training-channels-last", "cpu", 8, True, True, 1.4, 0.8),
    Setting("gpu-channels-last-eager", "cuda", 128, True, True, 1.7, 0.7, torch.bfloat16),
    Setting("gpu-channels-last-graph", "cuda", 128, True, True, 3.5, 1, torch.bfloat16, True),
    Setting("gpu-contiguous-eager", "cuda", 64, False, True, 1.1, 0.55),
    Setting("gpu-contiguous-graph", "cuda", 64, False, True, 2.6, 1, graph=True),
]
CALLS = [Call(*row) for row in json.loads(Path(__file__).with_suffix(".json").read_text())]

# For a call this small, only the host's time counts. It has no target.
SMALL_CALL = Call("small", "max_pool2d", [3, 32, 32], [2], {})
HOST_SETTINGS = [
    Setting("gpu-host-no-gradient", "cuda", 1, False, False, 0, 0),
    Setting("gpu-host-training", "cuda", 1, False, True, 0, 0),
]


def step(library, call, input, gradient):
    """Give a function that makes the call and, if there is a `gradient`, its backward pass."""
    input = input.detach().requires_grad_(gradient is not None)
    function = getattr(library, call.function)
    forward = functools.partial(function, input, *call.arguments, **call.keywords)
    if gradient is None:
        return lambda: (forward(),)

    def forward_and_backward():
        output = forward()
        return output, *torch.autograd.grad(output, input, gradient)

    return forward_and_backward


def captured(function):
    """Give a function that replays this one's kernels, and returns the tensors that they fill."""
    stream, graph = side_stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function()  # nothing may be compiled or loaded during a capture
    with torch.cuda.graph(graph, stream=stream):
        results = [result.detach() for result in function()]

    def replay():
        graph.replay()
        return results

    return replay


@functools.cache
def side_stream():
    return torch.cuda.Stream()


def checked_steps(call, setting):
    """Give our step and PyTorch's, warmed up, once ours has given the right results."""
    rank = len(call.shape) - 1
    batch = max(setting.batch // 8, 1) if rank == 3 else setting.batch
    last = torch.channels_last_3d if rank == 3 else torch.channels_last
    order = last if setting.channels_last else torch.contiguous_format

    def normal(shape):
        empty = torch.empty(shape, dtype=setting.dtype, device=setting.device, memory_format=order)
        return empty.normal_()

    def plain(tensor):  # in 16 bits, some of PyTorch's kernels round after every addition
        return None if tensor is None else tensor.float().contiguous()

    torch.manual_seed(0)
    input, gradient = normal((batch, *call.shape)), None
    if setting.training:
        gradient = normal(step(LIBRARIES[1], call, input, None)()[0].shape)
    steps = [step(library, call, input, gradient) for library in LIBRARIES]
    if setting.graph:
        steps = [captured(function) for function in steps]

    expected = step(LIBRARIES[1], call, plain(input), plain(gradient))()
    tolerance = max(torch.finfo(setting.dtype).eps, 1e-5)
    for ours, theirs, right in zip(steps[0](), steps[1](), expected, strict=True):
        alike = (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if not (alike and torch.allclose(ours.float(), right, tolerance, tolerance)):
            raise AssertionError("the result is not PyTorch's")
    return steps


def wall_seconds(function, count, device):
    measuring.settle(device)
    start = time.perf_counter()
    for _ in range(count):
        function()
    measuring.settle(device)
    return (time.perf_counter() - start) / count


def take_turns(steps, clock, device, rounds):
    """Give the median seconds of each step."""
    counts = [min(max(round(TURN / clock(each, 2, device)), 1), 200) for each in steps]
    turns = [
        [clock(each, count, device) for each, count in zip(steps, counts, strict=True)]
        for _ in range(rounds)
    ]
    return [statistics.median(seconds) for seconds in zip(*turns, strict=True)]


def measure(call, setting):
    """Give our seconds and PyTorch's, or None if the call failed."""
    clock = measuring.gpu_seconds if setting.graph else wall_seconds
    rounds = ROUNDS[setting.device]
    if setting in HOST_SETTINGS:
        clock, rounds = measuring.host_seconds, 10 * rounds
    try:
        return take_turns(checked_steps(call, setting), clock, setting.device, rounds)
    except Exception:
        print(f"{setting.name}, {call}:\n{traceback.format_exc()}", file=sys.stderr)
        return None


def print_table(*rows):
    for row in rows[0], ["---"] * len(rows[0]), *rows[1:]:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def print_calls(setting, timings, every_call):
    """Print the worst calls, or all. `timings` pairs each call with what `measure` gave."""
    rows = [(str(call), "", "", "**failed**") for call, seconds in timings if not seconds]
    timed = sorted((pair for pair in timings if pair[1]), key=lambda pair: pair[1][1] / pair[1][0])
    for call, (ours, theirs) in timed[: None if every_call else WORST]:
        rows += [(str(call), f"{ours * 1e6:.1f}", f"{theirs * 1e6:.1f}", f"{theirs / ours:.2f}x")]
    print_table((setting.name, "ours (us)", "PyTorch (us)", "speed-up"), *rows)


def summary(setting, all_seconds):
    """Give a setting's row of the last table."""
    if not all(all_seconds):
        return setting.name, "", f"{setting.mean}x", "", f"{setting.tenth}x", "**failed**"
    ratios = [theirs / ours for ours, theirs in all_seconds]
    mean, tenth = statistics.geometric_mean(ratios), np.percentile(ratios, 10)
    holds = "yes" if mean >= setting.mean and tenth >= setting.tenth else "**no**"
    figures = f"{mean:.2f}x", f"{setting.mean}x", f"{tenth:.2f}x", f"{setting.tenth}x"
    return setting.name, *figures, holds


def host_summary(setting, seconds):
    if not seconds:
        return setting.name, "", "", "**failed**"
    ours, theirs = seconds
    return setting.name, f"{ours * 1e6:.1f}", f"{theirs * 1e6:.1f}", f"{ours / theirs:.2f}x"


def main(arguments=None):
    every_setting = SETTINGS + HOST_SETTINGS
    names = ", ".join(setting.name for setting in every_setting)
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The settings: {names}.")
    add = parser.add_argument
    add("-s", default="", metavar="REGEX", help="only the settings that match, such as gpu")
    add("-k", default="", metavar="REGEX", help="only the calls that match, such as 'resnet.*max'")
    add("--every-call", action="store_true", help="print every call, and not only the worst")
    options = parser.parse_args(arguments)
    try:
        settings = [setting for setting in every_setting if re.search(options.s, setting.name)]
        calls = [call for call in CALLS if re.search(options.k, str(call))]
    except re.error as error:
        parser.error(f"cannot read -s or -k: {error}")
    settings = [each for each in settings if each.device == "cpu" or torch.cuda.is_available()]
    if not settings:
        parser.error(f"-s matches no setting that this machine can run: {options.s}")
    if not calls:
        parser.error(f"-k matches no call: {options.k}")

    measuring.match_threads()
    rows, host_rows = [], []
    for setting in settings:
        if setting in HOST_SETTINGS:
            host_rows.append(host_summary(setting, measure(SMALL_CALL, setting)))
        else:
            all_seconds = [measure(call, setting) for call in calls]
            print_calls(setting, list(zip(calls, all_seconds, strict=True)), options.every_call)
            rows.append(summary(setting, all_seconds))
    if rows:
        title = f"speed-up on {len(calls)} calls"
        print_table((title, "geometric mean", "must", "tenth percentile", "must", "holds"), *rows)
    if host_rows:
        title = "host time of a small call"
        print_table((title, "ours (us)", "PyTorch (us)", "ratio"), *host_rows)
    for device in dict.fromkeys(setting.device for setting in settings):
        print(measuring.machine(device)["machine"])
    return int(any(row[-1] == "**failed**" for row in rows + host_rows))


if __name__ == "__main__":
    sys.exit(main())
