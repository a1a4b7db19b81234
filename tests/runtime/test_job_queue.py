from collections import Counter
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from satnav_gym._runtime.job_queue import JobQueue


@given(st.integers(1, 30), st.integers(1, 8), st.sets(st.integers(0, 29), max_size=3), st.integers().map(Random))
def test_each_job_has_one_result_and_only_a_deadly_one_is_given_up(count, run_length, deadly, random):
    jobs = JobQueue(range(count), run_length, name_of_result=str, give_up=lambda job, cause: -1 - job)
    in_flight, results = {worker: [] for worker in range(3)}, []
    for _ in range(10_000):
        mine = in_flight[worker := random.randrange(3)]
        while len(mine) < 4 and (job := jobs.take(worker)) is not None:
            mine.append(job)
        if deadly & set(mine):
            results += jobs.lose(worker, "killed")
            mine.clear()
        elif mine:
            results.append(mine.pop(random.randrange(len(mine))))
            jobs.finish(worker, results[-1])
        if not jobs.unfinished:
            break
    assert Counter(results) == Counter(-1 - job if job in deadly else job for job in range(count))


def test_neighbours_go_to_one_worker_until_another_runs_out():
    jobs = JobQueue(range(6), run_length=4)
    assert [jobs.take(worker) for worker in (0, 1, 0, 1, 1, 0, 0)] == [0, 4, 1, 5, 3, 2, None]
