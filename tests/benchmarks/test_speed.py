"""The table of cases under pytest-benchmark: ``pytest tests/benchmarks -k "cpu and unpool"``.

One contender is timed at a time here. For ratios use report.py, in which they take turns.
"""

import functools

import pytest
from workloads import CASES, OTHER_CPU_PEERS

torch = pytest.importorskip("torch")
pytest.importorskip("pytest_benchmark")

import measuring  # noqa: E402
from contenders import Contest  # noqa: E402

contest_of = functools.lru_cache(maxsize=1)(Contest)


class EventClock:
    """A clock that reads the GPU's time from CUDA events."""

    seconds, last = 0.0, None

    def read(self):
        now = torch.cuda.Event(enable_timing=True)
        now.record()
        now.synchronize()
        self.seconds += self.last.elapsed_time(now) / 1000 if self.last else 0
        self.last = now
        return self.seconds


def entries():
    for device, peers in ("cpu", OTHER_CPU_PEERS), ("cuda", ("torch.compile",)):
        for listed in CASES[device]:
            for size, case, others in ("listed", listed, peers), ("odd", listed.odd(), ()):
                clock = {"timer": EventClock().read} if case.on_gpu and not case.small else {}
                marks = [pytest.mark.benchmark(group=f"{device}: {case}", **clock)]
                marks += [pytest.mark.gpu] if case.on_gpu else []
                for name in "ours", "reference", "PyTorch", *others:
                    title = f"{device}-{size}-{case}-{name}".replace(",", "").replace(" ", "_")
                    yield pytest.param(device, case, name, marks=marks, id=title)


@pytest.mark.parametrize(("device", "case", "name"), list(entries()))
def test_speed(benchmark, device, case, name):
    if case.cupy:
        pytest.importorskip("cupy")
    measuring.match_threads()
    try:
        call = measuring.checked_call(contest_of(case, device), name)
    except ImportError as error:
        if name not in OTHER_CPU_PEERS:
            raise
        pytest.skip(str(error))
    if call is None:
        pytest.skip(f"{name} cannot do this case")
    slow = measuring.host_seconds(call, 1, device) > measuring.BUDGET
    iterations = 200 if case.small else 20 if case.on_gpu else 1
    with measuring.numba_pool.use_kernels("tuned"):
        benchmark.pedantic(call, rounds=2 if slow else measuring.ROUNDS, iterations=iterations)
