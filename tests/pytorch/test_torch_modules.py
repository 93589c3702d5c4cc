"""The modules, `replace_pooling`, and models that are stored."""

import copy
import inspect
import io
import pickle

import pytest
from backends import ROOT

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch_calls import distinct  # noqa: E402

import numba_pool  # noqa: E402
import numba_pool.torch as ours  # noqa: E402

pytestmark = pytest.mark.usefixtures("reference_kernels")

THEIR_NAMES = torch.nn.modules.pooling.__all__
OUR_NAMES = [name for name in ours.__all__ if name[0].isupper()]
STORED = ROOT / "tests" / "data" / "torch_modules.pickle"

# Nothing is at its default, so that an argument that is dropped or swapped shows.
ARGUMENTS = {
    "MaxPool": {"kernel_size": 3, "stride": 2, "padding": 1, "dilation": 2, "ceil_mode": True},
    "MaxUnpool": {"kernel_size": 4, "stride": 3, "padding": 1},
    "AvgPool": {"kernel_size": 3, "stride": 2, "padding": 1, "count_include_pad": False},
    "LPPool": {"norm_type": 3, "kernel_size": 3, "stride": 2, "ceil_mode": True},
    "AdaptiveMaxPool": {"output_size": 3, "return_indices": True},
    "AdaptiveAvgPool": {"output_size": 4},
    "FractionalMaxPool": {"kernel_size": 2, "output_ratio": 0.6, "return_indices": True},
    "RegionMaxPool": {"overlapping": True, "return_indices": True},
    "RegionAvgPool": {"overlapping": True},
}


def arguments_for(name):
    family, rank = name[:-2], int(name[-2])
    arguments = dict(ARGUMENTS[family])
    if family.startswith("Region"):
        arguments["edges"] = [[0, 2, 3, 6]] * rank
    if name == "AvgPool3d":
        arguments["divisor_override"] = 5
    return arguments


def run(module, name):
    x = distinct((2, 3, 6, 7, 8)[: 2 + int(name[-2])])
    torch.manual_seed(0)
    if "Unpool" in name:
        return module(x, 2 * torch.arange(x[0, 0].numel()).view(x.shape[2:]).expand_as(x))
    return module(x)


@pytest.mark.parametrize("name", THEIR_NAMES)
def test_a_module_is_pytorchs_on_other_kernels(name):
    mine, theirs = (getattr(library, name)(**arguments_for(name)) for library in (ours, nn))
    assert isinstance(mine, type(theirs))
    assert repr(mine) == repr(theirs)
    my_defaults, their_defaults = (
        [(p.name, p.default) for p in inspect.signature(type(module)).parameters.values()]
        for module in (mine, theirs)
    )
    assert my_defaults[: len(their_defaults)] == their_defaults

    wanted = run(theirs, name)
    replaced = ours.replace_pooling(theirs)
    assert type(replaced) is type(mine)
    for module in (mine, replaced):
        assert_close(run(module, name), wanted)
        assert numba_pool.explain(run, module, name)


@pytest.mark.parametrize("name", sorted(set(OUR_NAMES) - set(THEIR_NAMES)))
def test_a_module_that_pytorch_lacks_calls_its_function(name):
    function = getattr(ours, name.replace("Max", "_max_").replace("Avg", "_avg_").lower())
    arguments = arguments_for(name)
    wanted = run(lambda x: function(x, **arguments), name)
    assert_close(run(getattr(ours, name)(**arguments), name), wanted)


@pytest.mark.parametrize("name", ["AvgPool1d", "AvgPool2d"])
def test_averages_take_what_pytorch_does_not(name):
    arguments = {"kernel_size": 2, "padding": "same", "divisor_override": 3, "dilation": 2}
    module = getattr(ours, name)(**arguments)
    function = getattr(numba_pool, f"avg_pool{name[-2:]}")
    assert_close(run(module, name), run(lambda x: function(x, **arguments), name))
    assert "dilation=2" in repr(module)


def test_fractional_1d_needs_one_size():
    with pytest.raises(ValueError, match="one of output_size and output_ratio"):
        ours.FractionalMaxPool1d(2)


def test_replacing_keeps_sharing_hooks_flags_and_subclasses():
    class Doubled(nn.MaxPool2d):
        def forward(self, input):
            return 2 * super().forward(input)

    shared = nn.AvgPool2d(2).eval()
    shared.register_forward_hook(lambda module, inputs, output: output + 1)
    model = nn.Sequential(shared, nn.Sequential(Doubled(2), shared), nn.ReLU())
    x = distinct((1, 2, 16, 24))
    wanted = model(x)
    for _ in range(2):
        assert ours.replace_pooling(model) is model
        assert model[0] is model[1][1] is shared
        assert (type(shared), type(model[1][0])) == (ours.AvgPool2d, Doubled)
        assert (model.training, shared.training) == (True, False)
        assert_close(model(x), wanted)


def test_a_subclass_of_ours_is_its_authors():
    class Negated(ours.MaxPool1d):
        def forward(self, input):
            return -super().forward(-input)

    assert Negated.__module__ == __name__
    assert ours.replace_pooling(Negated(2))(torch.tensor([[3.0, 1.0]])) == 1


def test_replacing_needs_a_module():
    with pytest.raises(TypeError, match=r"must be a torch\.nn\.Module, not OrderedDict"):
        ours.replace_pooling(nn.Linear(1, 1).state_dict())


def test_the_state_dict_loads_both_ways():
    def build():
        pool = nn.FractionalMaxPool2d(2, 5, _random_samples=torch.rand(2, 4, 2))
        return nn.Sequential(nn.Conv2d(3, 4, 1), pool, nn.MaxPool2d(2))

    x = distinct((2, 3, 9, 11)).float()
    for source, target in [
        (build(), ours.replace_pooling(build())),
        (ours.replace_pooling(build()), build()),
    ]:
        target.load_state_dict(source.state_dict())
        assert_close(target(x), source(x))


@pytest.mark.parametrize("name", OUR_NAMES)
def test_copies_and_pickles(name):
    module = getattr(ours, name)(**arguments_for(name))
    pickled = pickle.dumps(module, protocol=0)
    assert f"cnumba_pool.torch\n{name}\n".encode() in pickled
    assert b"numba_pool.torch." not in pickled
    torch.save(module, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for twin in (copy.deepcopy(module), pickle.loads(pickled), loaded):
        assert type(twin) is type(module)
        assert_close(run(twin, name), run(module, name))


def test_functions_pickle_by_their_public_names():
    for name in set(ours.__all__) - set(OUR_NAMES) - {"replace_pooling"}:
        pickled = pickle.dumps(getattr(ours, name), protocol=0)
        assert pickled.startswith(f"cnumba_pool.torch\n{name}\n".encode())


def test_modules_stored_by_the_first_release_still_work():
    """The file is never to be written again: it stands for the models that people have saved."""
    modules = pickle.loads(STORED.read_bytes())
    assert len(modules) == 27 + 20  # as constructed, and as `replace_pooling` left them
    for module in modules:
        name = type(module).__name__
        assert type(module) is getattr(ours, name)
        assert_close(run(module, name), run(type(module)(**arguments_for(name)), name))
