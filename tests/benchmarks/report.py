"""Time numba-pool against PyTorch and other peers, and print the tables as Markdown.

Progress goes to stderr. The exit status is 1 if a row raised or gave a wrong result, but not if
it only missed its target. NUMBA_NUM_THREADS sets the threads of every contender.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import rendering
from workloads import CASES, OTHER_CPU_PEERS

ROOT = Path(__file__).resolve().parents[2]
TIMED = "import time\nstart = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"
FIRST_CALL = """import numpy, numba_pool
numba_pool.max_pool2d(numpy.ones((1, 3, 32, 32), "float32"), 2)"""
SMALLEST = """import numpy, numba
numba.njit(lambda x: x[0] + 1, cache=True)(numpy.ones(1))"""


class Worker:
    """A process that measures. It is replaced if a kernel crashes it, so that one row is lost."""

    def __init__(self, device, **environment):
        self.device, self.environment, self.pool = device, environment, None

    def __call__(self, title, function, *arguments):
        start = time.perf_counter()
        result = self._submit(function, arguments)
        if "error" in result and self.pool and "error" in self._submit("settle", (self.device,)):
            self.close()
        seconds = [f"{name} {1e3 * s:.3g} ms" for name, s in result.get("seconds", {}).items()]
        outcome = result.get("error") or ", ".join(seconds + result.get("kernels", []))
        print(f"[{time.perf_counter() - start:4.1f} s] {title}: {outcome}", file=sys.stderr)
        return result

    def _submit(self, function, arguments):
        self.pool = self.pool or ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _prepare, (self.environment,)
        )
        try:
            return self.pool.submit(_measure, function, arguments).result()
        except BrokenProcessPool:
            self.close()
            return {"error": "the process crashed"}

    def close(self):
        if self.pool:
            self.pool.shutdown()
        self.pool = None


def _prepare(environment):
    # Each graph is one kernel, so a pool of compilers would only compete with the timings.
    os.environ.update(environment, TORCHINDUCTOR_COMPILE_THREADS="1")
    sys.path.insert(0, str(ROOT))


def _measure(function, arguments):
    try:
        return getattr(importlib.import_module("measuring"), function)(*arguments)
    except Exception as error:
        traceback.print_exc()
        return {"error": " ".join(f"{type(error).__name__}: {error}".split())[:300]}


def start_up():
    """Time a script's import and first call, with an empty cache and with a warm one.

    Each is given over the time of the smallest script that calls a cached Numba function.
    """
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder, "PYTHONPATH": str(ROOT)}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        seconds = {FIRST_CALL: [], SMALLEST: []}
        for number, script in enumerate(seconds):
            Path(folder, f"script{number}.py").write_text(TIMED.format(script))
        for _ in range(8):
            for number, times in enumerate(seconds.values()):
                command = [sys.executable, f"script{number}.py"]
                done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE)
                if done.returncode:
                    return {"error": f"the script exited with status {done.returncode}"}
                times.append(float(done.stdout))
    ours, smallest = seconds[FIRST_CALL], statistics.median(seconds[SMALLEST][1:])
    return {"empty": ours[0] / smallest, "warm": statistics.median(ours[1:]) / smallest}


def rivals(case, full, compiled):
    """Name the contenders besides us and PyTorch."""
    if not full:
        return (case.must,) if isinstance(case.must, str) else ()
    if case.on_gpu:
        return ("reference", "torch.compile") if compiled and not case.small else ("reference",)
    return "reference", *OTHER_CPU_PEERS


def new_row(case):
    return {"label": case.label, "size": case.size, "must": case.must, "small": case.small}


def measure(options, cases, with_start_up):
    """Yield the run each time that it has grown, so that an interrupted one can be kept."""
    device, full = options.device, not options.quick
    worker = Worker(device)
    run = worker("machine", "machine", device)
    if "error" in run:
        sys.exit(f"Cannot measure on {device}: {run['error']}")
    command = shlex.join(["python", "tests/benchmarks/report.py", *sys.argv[1:]])
    run |= {"device": device, "command": command, "rows": []}
    scaled = set()
    for case in cases:
        row = new_row(case)
        others = rivals(case, full, not options.no_compile)
        row["listed"] = worker(case, "time_case", case, device, others)
        if full or options.odd:
            others = rivals(case, False, False)
            row["odd"] = worker(case.odd(), "time_case", case.odd(), device, others)
        if full and not (case.backward or case.small or case.operator in scaled):
            scaled.add(case.operator)
            row["scaling"] = worker(f"{case}, tenfold", "scale_case", case, device)
        run["rows"].append(row)
        yield run
    worker.close()

    if full and device == "cpu":
        worker = Worker(device, THP_MEM_ALLOC_ENABLE="1")
        for case, row in zip(cases, run["rows"], strict=True):
            row["huge_pages"] = worker(f"{case}, THP", "time_case", case, device, ())
            yield run
        worker.close()
    if with_start_up:
        run["start-up"] = start_up()
        with tempfile.TemporaryDirectory() as cache:
            worker = Worker(device, NUMBA_CACHE_DIR=cache)
            run["compiles"] = worker("compiles", "compiles", CASES["cpu"])
            worker.close()
        yield run


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=list(CASES), default="cpu")
    add("-k", default="", metavar="REGEX", help="only the rows that match; one is 'start-up'")
    add("--quick", action="store_true", help="only us, PyTorch and the floor, at the listed sizes")
    add("--odd", action="store_true", help="with --quick: at the odd sizes too")
    add("--no-compile", action="store_true", help="leave out torch.compile")
    add("--json", type=Path, metavar="FILE", help="save the run, after every row")
    add("--from", dest="saved", nargs="+", type=Path, metavar="FILE", help="reprint saved runs")
    add("--chart", type=Path, metavar="FILE.png", help="draw the speed-ups, one panel per run")
    options = parser.parse_args(arguments)
    try:
        runs = [json.loads(path.read_text()) for path in options.saved or ()]
        pattern = re.compile(options.k, re.IGNORECASE)
    except (OSError, ValueError, re.error) as error:
        parser.error(f"cannot read --from or -k: {error}")
    for path in options.json, options.chart:
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent} to save {path.name} in")

    if not runs:
        cases = [case for case in CASES[options.device] if pattern.search(str(case))]
        with_start_up = options.device == "cpu" and not options.quick and pattern.search("start-up")
        if not cases and not with_start_up:
            names = "\n".join(map(str, CASES[options.device]))
            parser.error(f"-k {options.k!r} matches none of:\n{names}")
        for run in measure(options, cases, with_start_up):
            runs = [run]
            if options.json:
                options.json.write_text(json.dumps(run, indent=1))
    print("\n".join(map(rendering.markdown, runs)), end="")
    if options.chart:
        rendering.chart(runs, options.chart)
    return int(any(map(rendering.failures, runs)))


if __name__ == "__main__":
    sys.exit(main())
