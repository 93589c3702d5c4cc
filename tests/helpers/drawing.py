"""Running a property test on drawn examples."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def check_drawn(backend, examples, test):
    """Run `test(draw)` on the same examples every time, and on fewer in the simulator."""

    @settings(
        max_examples=examples // 5 if backend.simulated else examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def run(data):
        test(data.draw)

    run()
