"""What several exercises ask of a kernel, beyond the right result."""

from collections import Counter, defaultdict
from collections.abc import Callable

from .._cases import Run
from .._events import by_thread, short, spell, who
from .._trials import Mistake


def x_along_rows(run: Run) -> None:
    """The first two threads along x must start in one row."""
    starts = {thread: own[0] for thread, own in by_thread(run.events("output", "write")).items()}
    one, two = (starts.get(((0, 0, 0), (x, 0, 0))) for x in (0, 1))
    is_wide = run.arguments["output"].shape[-1] > 1
    if one and two and is_wide and one.element[:-1] != two.element[:-1]:
        raise Mistake(
            f"threads 0 and 1 write {spell('output', one.element)} and "
            f"{spell('output', two.element)}, which are not in one row",
            "Threads that differ in x should differ in column: the last axis runs fastest.",
        )


def own_elements(run: Run) -> None:
    """Thread i of a 1d grid may touch only element i of each array."""
    for event in run.trace.events:
        own = event.block[0] * run.trace.block[0] + event.thread[0]
        if event.array in run.trace.arrays and event.element != (own,):
            raise Mistake(f"{event}, and its own number is {own}", run.exercise.who, event.block)


def coalesced(goal: float) -> Callable[[Run], None]:
    def wastes_little(run: Run) -> None:
        for name, own_name in run.names.items():
            sectors = run.trace.sectors(own_name)
            # A launch that writes one number for a whole block has no choice in the matter.
            if sectors.used < goal and run.arguments[name].size >= 16:
                raise Mistake(
                    f"only {sectors.used:.0%} of the bytes fetched for {name} are used, "
                    f"and the goal is {goal:.0%}",
                    "Neighbouring threads should take neighbouring addresses, at every step.",
                )

    return wastes_little


def reads_once(hint: str, *names: str) -> Callable[[Run], None]:
    """Let no block fetch an element of these arrays twice."""

    def fetches_once(run: Run) -> None:
        for name in names:
            reads = Counter((event.block, event.element) for event in run.events(name, "read"))
            for (block, element), count in reads.items():
                if count > 1:
                    deed = f"block {short(block)} reads {spell(name, element)} {count} times"
                    raise Mistake(f"{deed} from global memory, and the goal is once", hint, block)

    return fetches_once


def works_in_parallel(limit: int, hint: str) -> Callable[[Run], None]:
    """Refuse a serial algorithm in shared memory, and accept any tree.

    A serial algorithm either has one thread read every slot, or takes a round for every slot. Reads
    and barriers are not counted as such, because correct trees differ widely in both.
    """

    def is_not_serial(run: Run) -> None:
        for thread, reads in by_thread(run.in_shared("read")).items():
            if (slots := len({event.address for event in reads})) > limit:
                problem = f"{who(*thread)} reads {slots} different slots of shared memory"
                raise Mistake(f"{problem}, and the goal is at most {limit}", hint, thread[0])
        rounds = defaultdict(set)
        for event in run.in_shared("write"):
            rounds[event.block].add((event.barriers, event.clock))
        for block, own in rounds.items():
            if len(own) > limit:
                problem = f"block {short(block)} writes to shared memory in {len(own)} rounds"
                raise Mistake(f"{problem}, and the goal is at most {limit}", hint, block)

    return is_not_serial


def at_most(count: int, kinds: tuple[str, ...], noun: str, hint: str) -> Callable[[Run], None]:
    """Limit each thread's events of some kinds, those in global memory apart."""

    def keeps_to_it(run: Run) -> None:
        threads = Counter((event.block, event.thread) for event in run.in_shared(*kinds))
        for thread, made in threads.most_common(1):
            if made > count:
                goal = f"at most {count}" if count else "none"
                problem = f"{who(*thread)} makes {made} {noun}, and the goal is {goal}"
                raise Mistake(problem, hint, thread[0])

    return keeps_to_it
