"""Write the files `released*` beside this one, for `test_released.py`.

    PYTHONPATH=CHECKOUT_OF_9f802ae:tests/pytorch:tests/helpers python tests/data/record_release.py

Run it with the oldest PyTorch that the package supports, whose files the later ones read.
"""

import importlib
import io
import json
import zipfile
from collections import defaultdict

import numpy as np
import test_released as guard
import torch

import numba_pool.torch as ours


class EveryOperator(torch.nn.Module):
    """Calls each forward operator, with every kind of value that its schema holds."""

    def __init__(self):
        super().__init__()
        self.register_buffer("samples", torch.tensor([[[0.1, 0.6], [0.8, 0.3]]]))

    def forward(self, x):
        edges = [[0, 2, 3, 6], [0, 5, 8]]
        last = x.contiguous(memory_format=torch.channels_last)
        values, indices = ours.max_pool2d(x, 2, return_indices=True)
        return (
            ours.max_pool2d(last, (3, 2), 2, 1, (1, 2), ceil_mode=True),
            ours.max_pool1d(x[0], 3, 2, "same"),
            values,
            indices,
            ours.max_unpool2d(values, indices, 2),
            ours.max_unpool2d(values, indices, 2, 2, output_size=(7, 8)),
            ours.avg_pool2d(last, 3, 2, ((0, 1), (1, 0)), count_include_pad=False),
            ours.avg_pool3d(x, 2, 1, divisor_override=5),
            ours.lp_pool2d(x, 3, 3, 2, ceil_mode=True),
            ours.adaptive_avg_pool2d(x, (4, None)),
            ours.adaptive_max_pool2d(x, (None, 3)),
            *ours.adaptive_max_pool2d(x, 4, return_indices=True),
            ours.fractional_max_pool2d(x, 2, None, 0.6, False, self.samples),
            *ours.fractional_max_pool2d(x, 2, (4, 3), None, True, self.samples),
            ours.region_avg_pool2d(x, edges, overlapping=True),
            ours.region_max_pool2d(x, edges, overlapping=True),
            *ours.region_max_pool2d(x, edges, return_indices=True),
        )


def write_archive(name, save, model):
    """Save compressed, and without the debugging records, which name the author's folders."""
    save(model, content := io.BytesIO())
    with zipfile.ZipFile(content) as source, zipfile.ZipFile(guard.DATA / name, "w") as target:
        for entry in source.namelist():
            if not entry.endswith(".debug_pkl"):
                target.writestr(entry, source.read(entry), zipfile.ZIP_DEFLATED)


def write_models(schemas):
    x = torch.randperm(96, generator=torch.Generator().manual_seed(0)).view(1, 2, 6, 8) / 96 + 0.5
    model = EveryOperator()
    traced, exported = torch.jit.trace(model, x), torch.export.export(model, (x,))
    for node in exported.graph.nodes:
        node.meta.pop("stack_trace", None)
    for name in (schema.name for schema in schemas if not schema.name.endswith("_backward")):
        assert f"{name}(" in str(traced.graph), name
        assert f"{name.replace('::', '.')}.default" in str(exported.graph), name
    write_archive("released_trace.pt", torch.jit.save, traced)
    write_archive("released_export.pt2", torch.export.save, exported)
    values = guard.run_model(model, x.numpy())
    np.savez_compressed(guard.DATA / "released_values.npz", input=x.numpy(), **values)


def write_json(topic, content):
    """Write a list or dictionary with one entry on each line."""
    if isinstance(content, dict):
        lines, ends = [json.dumps({key: content[key]})[1:-1] for key in content], "{}"
    else:
        lines, ends = map(json.dumps, content), "[]"
    text = "\n".join([ends[0], ",\n".join(lines), ends[1], ""])
    (guard.DATA / f"released_{topic}.json").write_text(text)


def signatures():
    return {
        f"{module.__name__}.{name}": guard.parameters_of(getattr(module, name))
        for module in map(importlib.import_module, guard.MODULES)
        for name in module.__all__
    }


def strides():
    """List pairs: calls that behave alike, and the layouts that give each of their outcomes."""
    calls = defaultdict(lambda: defaultdict(list))
    for library in guard.LIBRARIES:
        for operator in guard.OPERATORS:
            for (label, layout), outcome in guard.strides_of(library, operator).items():
                calls[f"{library} {operator} {label}"][outcome].append(layout)
    alike = defaultdict(list)
    for call, outcomes in calls.items():
        alike[tuple((outcome, " ".join(names)) for outcome, names in outcomes.items())].append(call)
    return [(group, dict(outcomes)) for outcomes, group in alike.items()]


if __name__ == "__main__":
    schemas = [s for s in torch._C._jit_get_all_schemas() if s.name.startswith("numba_pool::")]
    write_models(schemas)
    write_json("schemas", sorted(map(str, schemas)))
    write_json("signatures", signatures())
    write_json("strides", strides())
