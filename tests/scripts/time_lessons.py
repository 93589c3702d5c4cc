"""Run the lessons' GPU experiments, and save the results that readers without a GPU are shown.

python tests/scripts/time_lessons.py

It needs a GPU and Matplotlib, but not Jupyter. Run refresh_lessons.py afterwards, on any machine.
"""

import json
import sys
from collections.abc import Callable
from unittest import mock

from numba_pool import learn
from numba_pool.learn import _gpu, _lessons

Results = dict[str, float]


def run_experiments() -> dict[str, Results]:
    """Run every lesson that calls `learn.gpu_results`, and collect what each call measures."""
    measured: dict[str, Results] = {}

    def record(name: str, measure: Callable[[], Results]) -> Results:
        results = _gpu.gpu_results(name, measure)
        measured[name] = {label: round(value, 4) for label, value in results.items()}
        return results

    with mock.patch.object(learn, "gpu_results", record):
        for lesson in _lessons.lessons().values():
            if any("learn.gpu_results(" in cell for cell in lesson.code):
                namespace = {"__name__": "lesson"}
                for cell in lesson.code:
                    exec(cell, namespace)
    return measured


if __name__ == "__main__":
    if not learn.gpu_name():
        sys.exit("There is no GPU to time: that needs an NVIDIA card and numba-cuda.")
    text = json.dumps({"card": learn.gpu_name(), "results": run_experiments()}, indent=2)
    _gpu.SAVED_RESULTS.write_text(f"{text}\n", encoding="utf-8")
    print(text)
