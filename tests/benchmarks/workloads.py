"""The table of benchmark cases, and the target that each must meet."""

from dataclasses import dataclass, replace

NEAR_FLOOR, NEAR_PYTORCH = 1.3, 0.9  # a CPU row that meets both passes, whatever its must
GPU_MEAN_LIMIT = 1.3  # times the floor, in the geometric mean
OTHER_CPU_PEERS = ("oneDNN", "ONNX Runtime", "OpenCV")


@dataclass(frozen=True)
class Case:
    """One call. `shape` is that of the unpooled array, whichever way the data flows.

    `must` is, on the CPU, the least speed-up over PyTorch, or the name of a peer to beat. On a GPU
    it is the greatest multiple of the floor or, for a small call, of PyTorch's host time.
    """

    operator: str
    shape: tuple[int, ...]
    must: float | str
    kernel: int | None = None
    stride: int | None = None
    padding: int = 0
    to: tuple[int, ...] | None = None
    indices: bool = False
    backward: bool = False
    channels_last: bool = False
    dtype: str = "float32"
    small: bool = False
    cupy: bool = False
    on_gpu: bool = False

    @property
    def rank(self):
        return len(self.shape) - 2

    @property
    def size(self):
        return _crossed(self.shape[2:] if self.shape[:2] == (1, 1) else self.shape)

    @property
    def label(self):
        words = [self.operator.replace("_", " "), f"{self.rank}d"]
        window = zip("ksp", (self.kernel, self.stride, self.padding), strict=True)
        words += [f"{letter}{value}" for letter, value in window if value]
        words += [f"to {_crossed(self.to)}"] if self.to else []
        remarks = {
            "idx": self.indices and not self.backward,
            "channels-last": self.channels_last,
            self.dtype: self.dtype != "float32",
            "backward": self.backward,
            "small call": self.small,
            "CuPy": self.cupy,
        }
        return ", ".join([" ".join(words), *[remark for remark in remarks if remarks[remark]]])

    def __str__(self):
        return f"{self.label} {self.size}"

    def odd(self):
        """The same call at odd sizes nearby, alternately smaller and larger."""
        shape = [
            size if size < 4 else size + (1 + size % 2) * (-1) ** (len(self.shape) - axis)
            for axis, size in enumerate(self.shape)
        ]
        return replace(self, shape=tuple(shape))

    def tenfold(self):
        return replace(self, shape=(10 * self.shape[0], *self.shape[1:]))

    def shrunk(self):
        """The same call, small enough for a test."""
        largest = (2, 3) + (12,) * self.rank
        to = self.to and tuple(min(size, 4) for size in self.to)
        return replace(self, shape=tuple(map(min, self.shape, largest)), to=to)


def _crossed(sizes):
    return "x".join(map(str, sizes))


def _and_backward(case, must=None):
    return case, replace(case, backward=True, must=must or case.must)


K3_S2_P1 = {"kernel": 3, "stride": 2, "padding": 1}
MAPS, CLIPS, IMAGE = (32, 64, 112, 112), (4, 32, 32, 64, 64), (1, 1, 4096, 4096)
GPU_MAPS, GPU_CLIPS, TINY = (128, 64, 112, 112), (8, 32, 64, 80, 80), (1, 3, 32, 32)

_CPU = [
    *_and_backward(Case("fractional", (32, 64, 64, 64), 7, 2, to=(45, 45), indices=True), 3),
    Case("fractional", (4, 32, 32, 48, 48), 7, 2, to=(22, 33, 33), indices=True),
    Case("max", MAPS, 12, **K3_S2_P1),
    *_and_backward(Case("max", MAPS, 9, **K3_S2_P1, indices=True), 4),
    Case("max", MAPS, 12, kernel=2),
    Case("max", MAPS, 1.5, kernel=2, channels_last=True),
    Case("max", CLIPS, 6, kernel=2, indices=True),
    Case("max", CLIPS, 6, **K3_S2_P1, indices=True),
    Case("max", (8, 256, 20, 20), 40, kernel=13, stride=1, padding=6),
    Case("max", IMAGE, 25, kernel=2),
    Case("max", IMAGE, 100, kernel=2, dtype="uint8"),
    Case("max", (1, 1, 2048, 2048), "OpenCV", kernel=31, stride=1, padding=15),
    *_and_backward(Case("unpool", MAPS, 4, kernel=2), 0.9),
    *_and_backward(Case("adaptive_avg", MAPS, 2, to=(7, 7)), 6),
    Case("adaptive_avg", (32, 64, 60, 60), 2, to=(13, 13)),
    Case("adaptive_avg", (256, 2048, 7, 7), 1.1, to=(1, 1)),
    Case("avg", MAPS, 5, kernel=2),
    Case("adaptive_max", MAPS, 4, to=(25, 25), indices=True),
    Case("lp", MAPS, 12, kernel=2),
    Case("max", TINY, 1, kernel=2, small=True),
    # Other kinds of window, each of which has a kernel of its own.
    *_and_backward(Case("avg", (1, 1, 1024, 1024), 1, kernel=31, stride=1, padding=15)),
    Case("avg", (1, 1, 96, 96, 96), 1, kernel=11, stride=1, padding=5),
    Case("adaptive_max", IMAGE, 1, to=(1, 1)),
    Case("adaptive_avg", IMAGE, 1, to=(1, 1)),
    Case("adaptive_avg", (1, 1, 2**24), 1, to=(1000,)),
    Case("max", (64, 256, 512), 1, kernel=4),
    Case("avg", (1, 64, 56, 56), 1, kernel=2, small=True),
]
_GPU = [
    *_and_backward(Case("fractional", GPU_MAPS, 1.5, 2, to=(79, 79), indices=True)),
    *_and_backward(Case("fractional", GPU_CLIPS, 1.5, 2, to=(45, 56, 56), indices=True)),
    *_and_backward(Case("max", GPU_MAPS, 1.5, **K3_S2_P1, indices=True)),
    *_and_backward(Case("max", GPU_MAPS, 1.5, **K3_S2_P1, indices=True, channels_last=True)),
    *_and_backward(Case("max", GPU_MAPS, 2, **K3_S2_P1, indices=True, dtype="float16")),
    *_and_backward(Case("max", GPU_MAPS, 1.5, kernel=2, indices=True)),
    *_and_backward(Case("max", GPU_CLIPS, 1.5, kernel=2, indices=True)),
    *_and_backward(Case("max", GPU_CLIPS, 2, **K3_S2_P1, indices=True)),
    Case("unpool", GPU_MAPS, 2, kernel=2),
    Case("unpool", GPU_CLIPS, 2, kernel=2),
    *_and_backward(Case("adaptive_avg", GPU_MAPS, 1.5, to=(7, 7))),
    *_and_backward(Case("adaptive_avg", GPU_MAPS, 1.5, to=(25, 25))),
    *_and_backward(Case("adaptive_avg", (1024, 2048, 7, 7), 1.5, to=(1, 1))),
    *_and_backward(Case("adaptive_max", GPU_MAPS, 1.5, to=(25, 25), indices=True)),
    *_and_backward(Case("avg", GPU_MAPS, 1.5, kernel=2)),
    Case("max", TINY, 3, kernel=2, small=True),
    Case("max", TINY, 3, kernel=2, small=True, cupy=True),
]
CASES = {"cpu": _CPU, "cuda": [replace(case, on_gpu=True) for case in _GPU]}
