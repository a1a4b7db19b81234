import gc
import multiprocessing
import signal
import threading
import time

import numba
import numpy as np
import pytest

from satnav_gym._runtime.threads import Threads, available_cores, fetch_add


@pytest.fixture
def threads(closing):
    return closing(Threads(3))


def identities(threads):
    found = {}
    threads.share(lambda thread: found.update({thread: threading.current_thread()}), 3)
    return found


@pytest.mark.parametrize("count", [0, 1, 2, 50])
def test_every_job_runs_once(threads, count):
    done = []
    threads.run([lambda n=n: done.append(n) for n in range(count)])
    assert sorted(done) == list(range(count))


def test_shares_run_at_once_and_each_goes_to_the_same_thread_every_time(threads):
    meeting = threading.Barrier(3, timeout=60)
    threads.share(lambda thread: meeting.wait() and None, 3)
    first = identities(threads)
    assert first[0] is threading.current_thread() and len(set(first.values())) == 3
    assert identities(threads) == first


def test_the_caller_does_not_wait_when_it_knows_that_all_is_done(threads):
    release, late = threading.Event(), []
    threads.share(lambda thread: thread == 0 or late.append(release.wait(60)), 2)
    assert not late
    release.set()


@pytest.mark.parametrize("failing", [0, 2])
def test_an_error_is_raised_once_every_thread_has_finished(threads, failing):
    finished = []

    def work(thread):
        if thread == failing:
            raise ValueError(thread)
        time.sleep(0.02)
        finished.append(thread)

    with pytest.raises(ValueError, match=str(failing)):
        threads.share(work, 3)
    assert len(finished) == 2


def test_no_job_starts_after_an_error(threads):
    done = []
    with pytest.raises(ZeroDivisionError):
        threads.run([lambda: 1 / 0, *[lambda: done.append(time.sleep(0.01))] * 1000])
    assert len(done) < 900


def test_ctrl_c_waits_for_the_helpers_even_when_it_is_pressed_twice(threads):
    finished, previous = [], signal.signal(signal.SIGINT, signal.default_int_handler)

    def work(thread):
        if thread:
            for _ in range(2):
                time.sleep(0.1)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.1)
            finished.append(thread)

    try:
        with pytest.raises(KeyboardInterrupt):
            threads.share(work, 2)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert finished == [1]


@pytest.mark.parametrize("ending", ["close", "forget"])
def test_the_helpers_end_with_their_pool(ending):
    threads = Threads(3)
    helpers = [identities(threads)[thread] for thread in (1, 2)]
    if ending == "close":
        threads.close()
    else:
        del threads
        gc.collect()
        for helper in helpers:
            helper.join(60)
    assert not any(helper.is_alive() for helper in helpers)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_forked_child_starts_its_own_helpers(threads):
    identities(threads)
    child = multiprocessing.get_context("fork").Process(target=identities, args=(threads,), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_fetch_add_gives_each_number_to_one_thread(threads):
    @numba.njit(nogil=True)
    def take(counters, out):
        for index in range(len(out)):
            out[index] = fetch_add(counters, 1, 1)

    counters, taken = np.zeros(2, np.int64), np.empty((3, 100_000), np.int64)
    threads.share(lambda thread: take(counters, taken[thread]), 3)
    assert counters.tolist() == [0, taken.size]
    assert np.array_equal(np.sort(taken, axis=None), np.arange(taken.size))


def test_the_core_count_obeys_the_limits_that_joblib_knows(monkeypatch):
    """A test cannot set a container's quota. joblib takes the least of that, the affinity and this variable."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert available_cores() == 1
