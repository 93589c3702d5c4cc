"""Time statistics with their gradients against the same ones written with PyTorch's `unfold`.

Each call is a forward and a backward pass of 5x5 windows. The exit status is 1 if a result is
wrong, but not if a target is missed. NUMBA_NUM_THREADS sets the threads of both contenders.

On a GPU, PyTorch hands each backward pass to another thread. Waking that thread adds a long wait to
a lone step, which steps in a row hide behind the GPU's work. So a GPU gets rows for both.
"""

import argparse
import itertools

import measuring
import torch
import torch.nn.functional as F
from model_calls import print_table, take_turns, wall_seconds

from numba_pool.torch import moving

SHAPES = {"cpu": (8, 3, 256, 256), "cuda": (16, 3, 512, 512)}
ROUNDS = 5
IN_A_ROW = {"cpu": [1], "cuda": [1, 10]}  # steps between two waits for the device


def unfolded(x):
    """Give each element's window along axis 2. PyTorch's "reflect" is our "mirror"."""
    return F.unfold(F.pad(x, (2,) * 4, "reflect"), 5).view(*x.shape[:2], 25, *x.shape[2:])


def as_views(x):
    return F.pad(x, (2,) * 4, "reflect").unfold(2, 5, 1).unfold(3, 5, 1).flatten(4)


# The reducer, how the peer is written, the peer, and the least speed-up that will do.
JOBS = [
    ("median", "F.unfold", lambda x: unfolded(x).median(2).values, 10),
    ("median", "Tensor.unfold", lambda x: as_views(x).median(4).values, 10),
    ("min", "F.unfold", lambda x: unfolded(x).min(2).values, None),
    ("std", "F.unfold", lambda x: unfolded(x).std(2, correction=0), None),
]


def training_step(function, x, grad_output):
    def step():
        y = function(x)
        return y, *torch.autograd.grad(y, x, grad_output)

    return step


def clock_for(steps):
    return lambda function, count, device: wall_seconds(function, max(count, steps), device)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(SHAPES), default="cpu")
    device = parser.parse_args(arguments).device
    measuring.match_threads()
    torch.manual_seed(0)
    shape = SHAPES[device]
    # No two values of a plane are equal, since the contenders settle ties differently.
    planes = [torch.randperm(shape[2] * shape[3]) for _ in range(shape[0] * shape[1])]
    x = (torch.stack(planes).view(shape) / 2**16).to(device).requires_grad_()
    grad_output, rows = torch.randn(shape, device=device), []
    for in_a_row, (reducer, spelling, peer, must) in itertools.product(IN_A_ROW[device], JOBS):

        def ours(x, reducer=reducer):
            return moving(x, reducer, 5, axis=(2, 3), border="mirror")

        steps = [training_step(function, x, grad_output) for function in (ours, peer)]
        torch.testing.assert_close(steps[0](), steps[1](), rtol=1e-4, atol=1e-4)
        our_time, their_time = take_turns(steps, clock_for(in_a_row), device, ROUNDS)
        times = f"{our_time * 1e3:.2f}", f"{their_time * 1e3:.2f}", f"{their_time / our_time:.1f}x"
        rows.append((reducer, spelling, str(in_a_row), *times, f"{must}x" if must else ""))
    title = "x".join(map(str, shape))
    print_table((title, "peer", "steps", "ours (ms)", "PyTorch (ms)", "speed-up", "must"), *rows)
    print(measuring.machine(device)["machine"])


if __name__ == "__main__":
    main()
