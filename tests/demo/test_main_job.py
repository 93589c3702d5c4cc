"""``python -m numba_pool``: what it prints, draws and refuses."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from backends import ROOT
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

import numba_pool
from numba_pool import __main__ as command
from numba_pool._demo import drawing, uploads
from numba_pool._demo.layers import run_layers
from numba_pool._engine.devices.cuda import numba_cuda

pytestmark = pytest.mark.slow

FRACTIONAL, MAXIMUM = "fractional_max_pool2d", "max_pool2d"
AVERAGE, UNPOOL = "adaptive_avg_pool2d", "max_unpool2d"


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    """Work in a folder that holds only photo.png."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)  # if it is not installed
    pixels = np.random.default_rng(0).integers(0, 256, (5, 3, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("photo.png")
    return tmp_path / "photo.png"


@pytest.fixture(autouse=True)
def reference_kernels(monkeypatch):
    """Each small shape would compile a tuned kernel of its own, which is not what is tested."""
    use_kernels = numba_pool.use_kernels
    monkeypatch.setattr(numba_pool, "use_kernels", lambda _: use_kernels("reference"))


@pytest.fixture
def refused(capfd, monkeypatch, tmp_path):
    """Run the command; check that it fails in one line before pooling and changes no file."""

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def refused(*arguments):
        monkeypatch.setattr(command, "run_layers", lambda *_: pytest.fail("pooling began"))
        before = files()
        assert command.main(arguments) == 1
        out, err = capfd.readouterr()
        assert out == "" and err.count("\n") == 1
        assert files() == before
        return err

    return refused


def random_planes(*shape):
    return np.random.default_rng(1).random(shape, dtype=np.float32)


def layers_of(planes, device_name="cpu", seed=0):
    return list(run_layers(planes, uploads.open_device(device_name), seed))


def outputs(layers, function):
    return [layer.output for layer in layers if layer.function == function]


def all_tuned(kernels):
    return bool(kernels) and all(kernel.startswith("tuned.") for kernel in kernels)


@pytest.mark.parametrize(
    "options", [[], pytest.param(["--device", "cuda"], marks=pytest.mark.gpu)], ids=["cpu", "cuda"]
)
def test_the_default_run(tmp_path, options):
    line = [sys.executable, "-m", "numba_pool", *options]
    result = subprocess.run(line, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.index("Compiling") < result.stdout.index(FRACTIONAL)
    assert result.stdout.endswith(f"Saved {tmp_path / 'pooling.png'}\n")
    rows = re.findall(r"^(\w+) .* -> 3 x (\d+) x (\d+) +[\d.]+ ms  (.*)", result.stdout, re.M)
    sizes = [(int(row[1]), int(row[2])) for row in rows if row[0] == FRACTIONAL]
    assert sizes == [(424, 362), (300, 256), (212, 181), (150, 128), (106, 90), (75, 64)]
    assert all(all_tuned(re.sub(r"\[.*?\]", "", row[3]).split(", ")) for row in rows)
    assert [row[0] for row in rows[6:]] == [MAXIMUM] * 3 + [AVERAGE] * 6 + [UNPOOL] * 3
    with Image.open("pooling.png") as saved:
        assert saved.format == "PNG" and np.asarray(saved.convert("L")).std() > 40


def test_layers_hold_what_their_names_say():
    planes = random_planes(3, 24, 16)
    layers = layers_of(planes)
    previous = planes
    for pooled, unpooled in zip(outputs(layers, MAXIMUM), outputs(layers, UNPOOL), strict=True):
        expected = sliding_window_view(previous, (2, 2), (1, 2))[:, ::2, ::2].max(axis=(3, 4))
        np.testing.assert_array_equal(pooled, expected)
        is_maximum = previous == expected.repeat(2, 1).repeat(2, 2)
        np.testing.assert_array_equal(unpooled, previous * is_maximum)
        previous = pooled
    assert previous.shape == (3, 3, 2)
    assert outputs(layers, FRACTIONAL)[0][0, -1, -1] == planes[0, -2:, -2:].max()
    assert outputs(layers, AVERAGE)[0][0, 0, 0] == pytest.approx(planes[0, :2, :2].mean())


def test_channels_share_their_windows():
    for output in outputs(layers_of(random_planes(1, 40, 30).repeat(3, axis=0)), FRACTIONAL):
        np.testing.assert_array_equal(output, output[:1].repeat(3, axis=0))


def test_the_seed_chooses_the_windows():
    planes = random_planes(1, 40, 30)
    first, again, other = (outputs(layers_of(planes, seed=s), FRACTIONAL)[1] for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("size", "fractional", "halvings"),
    [((2, 2), 1, 1), ((3, 500), 2, 1), ((40, 4), 2, 2), ((7, 7), 4, 2), ((16, 16), 6, 3)],
)
def test_small_pictures_get_fewer_layers(size, fractional, halvings, recwarn):
    layers = layers_of(random_planes(1, *size))
    counts = [len(outputs(layers, name)) for name in (FRACTIONAL, AVERAGE, MAXIMUM, UNPOOL)]
    assert counts == [fractional, fractional, halvings, halvings]
    assert not recwarn


def test_cuda_gives_the_same_layers_on_tuned_kernels(monkeypatch):
    if not numba_cuda().is_available():
        pytest.skip("needs a GPU or the simulator")
    planes = random_planes(2, 2, 5)
    expected = layers_of(planes)
    monkeypatch.undo()
    for on_cuda, on_cpu in zip(layers_of(planes, "cuda"), expected, strict=True):
        np.testing.assert_allclose(on_cuda.output, on_cpu.output, rtol=1e-6)
        assert all_tuned(on_cuda.kernels)


@pytest.mark.parametrize("shape", [(3, 60, 50), (1, 30, 90), (1, 2, 400), (3, 400, 2)])
def test_labels_and_panels_fit_and_do_not_collide(shape):
    planes = random_planes(*shape)
    layers = layers_of(planes)
    figure = drawing.draw(planes, layers, "Pooling " + "a long name " * 20)
    labels = {text.get_text() for text in figure.texts}
    assert {"{} \u00d7 {}".format(*layer.output.shape[1:]) for layer in layers} <= labels
    boxes = [artist.get_window_extent() for artist in [*figure.texts, *figure.axes]]
    for box in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert box.count_overlaps(boxes) == 1


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("name", "output", "signature"),
    [
        ("-holiday $\\oops^$ 写真", "a figure.JPG", b"\xff\xd8"),
        ("photo.npy", "figure.pdf", b"%PDF"),
        ("photo.tif", "figure.svg", b"<?xml"),
    ],
)
def test_names_and_formats(photo, tmp_path, capfd, name, output, signature):
    photo.rename(name)
    (tmp_path / output).write_text("an earlier figure")
    with matplotlib.rc_context({"text.usetex": True}):
        assert command.main([name, "--output", output, "--seed", "7"]) == 0
    assert capfd.readouterr().err == ""
    assert (tmp_path / output).read_bytes().startswith(signature)
    assert sorted(os.listdir()) == sorted([name, output])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent\n.png"], "No such file"),
        ([""], "No such file"),
        (["."], "Is a directory"),
        (["--seed", "-1"], "--seed: must be a whole number"),
        (["--seed", "1.5"], "--seed: must be a whole number"),
        (["--device", "tpu"], "--device: invalid choice"),
        (["--output", "absent/figure.png"], "No such file"),
        (["--output", "photo.png/figure.png"], "Not a directory"),
        (["--output", "x" * 300 + ".png"], "too long"),
        (["--output", "."], "must name a file"),
        (["--output", "figure.doc"], "must end in .png"),
        (["--output", "figure"], "must end in .png"),
        (["photo.png", "--output", "./photo.png"], "would overwrite"),
    ],
)
def test_bad_arguments(refused, arguments, cause):
    assert cause in refused(*arguments)


def test_the_image_is_never_overwritten(refused, photo):
    os.symlink(photo, "soft.png")
    os.link(photo, "pooling.png")
    assert "would overwrite" in refused("photo.png", "--output", "soft.png")
    assert "would overwrite" in refused("photo.png")
    assert "would overwrite" in refused("pooling.png")


def test_truncated_image(refused, photo):
    photo.write_bytes(photo.read_bytes()[:60])
    assert "truncated" in refused("photo.png")


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (50, 1)])
def test_too_small(refused, size):
    np.save("small.npy", np.ones(size))
    assert "too small to pool: it has {} x {} pixels".format(*size) in refused("small.npy")


def test_missing_gpu(refused, monkeypatch):
    monkeypatch.setattr(uploads, "numba_cuda", lambda: SimpleNamespace(is_available=lambda: False))
    assert "no usable GPU" in refused("--device", "cuda")


def test_broken_cuda_install(refused, monkeypatch):
    def fail():
        raise OSError("libnvvm\nis missing")

    monkeypatch.setattr(uploads, "numba_cuda", fail)
    assert "libnvvm is missing" in refused("--device", "cuda")


def test_without_the_plot_extra():
    script = (
        "import sys; sys.modules.update(matplotlib=None, PIL=None, tifffile=None)\n"
        "from numba_pool.__main__ import main\n"
        "assert main([]) == 1\n"
        "main(['--help'])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0 and "--output FILE" in result.stdout
    assert "numba-pool[plot]" in result.stderr and result.stderr.count("\n") == 1
