"""The order in which one worker takes runs, as a property of any history of arrivals and endings."""

from collections import Counter
from contextlib import ExitStack
from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from loops.engine.queue import MOST_AHEAD, FairOrder, QueueLine, spare_threads

LOOPS = "abcd"
arrivals = st.tuples(st.sampled_from(LOOPS), st.booleans(), st.integers(1, 30))


class Worker:
    """A queue of (id, loop, released), and a worker's threads, which end their runs when told to."""

    def __init__(self, threads=1, held=()):
        self.turns, self.held, self.ids = FairOrder(threads), held, count(1)
        self.queued, self.working = [], []

    def arrive(self, loop, released, many):
        self.queued += [(next(self.ids), loop, released) for _ in range(many)]

    def take(self):
        firsts = {(loop, released): pk for pk, loop, released in reversed(self.queued)}
        lines = [QueueLine(loop, "real", released, pk, pk) for (loop, released), pk in firsts.items()]
        thread = ExitStack()
        if run := thread.enter_context(self.turns.taking(lines, self._claim)):
            self.working.append((run, thread))
        return run

    def end(self, index=0):
        self.working.pop(index)[1].close()

    def _claim(self, line):
        if line.loop not in self.held:
            self.queued.remove(run := (line.first, line.loop, line.released))
            return run
        return None


@given(st.lists(arrivals | st.integers(1, 25), max_size=20), st.sets(st.sampled_from(LOOPS), max_size=2))
def test_one_thread_serves_released_runs_first_and_passes_over_no_loop_for_long(history, held):
    worker, in_a_row, passed_over = Worker(held=held), Counter(), {loop: Counter() for loop in LOOPS}
    for event in [*history, 1000]:
        if isinstance(event, tuple):
            worker.arrive(*event)
            continue
        for _ in range(event):
            free = [run for run in worker.queued if run[1] not in held]
            in_a_row = Counter({loop: in_a_row[loop] for _, loop, released in free if released})
            ahead = {loop for loop, taken in in_a_row.items() if taken < MOST_AHEAD}
            if not (run := worker.take()):
                assert not free
                break
            worker.end()
            _, loop, released = run
            assert run == min((each for each in free if each[1] == loop), key=lambda each: (not each[2], each[0]))
            assert loop in ahead or not ahead
            in_a_row[loop] += released
            passed_over[loop].clear()
            for other in {each[1] for each in free} - {loop} if not ahead else []:
                passed_over[other][loop] += 1
                assert passed_over[other][loop] == 1, "Only going ahead gets a loop two turns while another waits."
    assert {loop for _, loop, _ in worker.queued} <= held


@given(st.integers(1, 9), st.lists(arrivals | st.integers(0, 99), max_size=40))
def test_threads_are_shared_evenly_and_a_spare_goes_only_to_a_loop_without_one(threads, history):
    worker = Worker(threads)
    for event in history:
        if isinstance(event, tuple):
            worker.arrive(*event)
        elif worker.working:
            worker.end(event % len(worker.working))
        while len(worker.working) < threads + spare_threads(threads):
            busy, waiting = [run[1:] for run, _ in worker.working], {run[1:] for run in worker.queued}
            allowed = waiting - set(busy) if len(busy) >= threads else waiting
            if not (run := worker.take()):
                assert not allowed
                break
            assert run[1:] in allowed
            held = Counter(loop for loop, _ in busy)
            assert run[2] or held[run[1]] == min(held[loop] for loop, _ in allowed)


def test_a_crowd_of_released_runs_goes_ahead_ten_times_and_then_takes_turns():
    worker, order = Worker(), ""
    worker.arrive("b", False, 3)
    worker.arrive("a", True, 300)
    for _ in range(17):
        order += worker.take()[1]
        worker.end()
    assert order == "aaaaaaaaaa" + "bababa" + "a"
