"""Timing in clean processes, and the table of results."""

import pickle
import subprocess
import sys
import time
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table


def in_clean_process(function, *args, environment=None, **kwargs):
    """A plain new interpreter: GDAL's options are process-wide, and a `multiprocessing` worker has a smaller cache."""
    code = (
        "import pickle, sys; function, args, kwargs = pickle.load(sys.stdin.buffer); "
        "out, sys.stdout = sys.stdout.buffer, sys.stderr; pickle.dump(function(*args, **kwargs), out)"
    )
    call = pickle.dumps((function, args, kwargs))
    result = subprocess.run(
        [sys.executable, "-c", code], input=call, stdout=subprocess.PIPE, env=environment, check=True
    )
    return pickle.loads(result.stdout)


def best_of_three_processes(function, *args, **kwargs):
    """Under a hypervisor, new memory is at times slow to touch. A case timed this way needs its baseline timed so."""
    return min(in_clean_process(function, *args, **kwargs) for _ in range(3))


def seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def best_of(repeats, function):
    return min(seconds(function) for _ in range(repeats))


def peak_memory_mb():
    """`getrusage` would carry over the parent's peak."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def duration(duration_s):
    if duration_s >= 1:
        return f"{duration_s:.1f} s"
    return f"{duration_s * 1e6:,.{1 if duration_s < 1e-4 else 0}f} µs"


class Report:
    def __init__(self, title):
        self._table = Table("Case", "Measured", "Baseline", "Ratio", "Floor", title=title, box=box.MARKDOWN)

    def ratio(self, case, ours_s, baseline, baseline_s, floor=None):
        """How many times faster than the baseline."""
        ratio = baseline_s / ours_s
        verdict = "" if floor is None else f"{floor:g}x: {'met' if ratio >= floor else 'MISSED'}"
        self._table.add_row(case, duration(ours_s), f"{baseline}, {duration(baseline_s)}", f"{ratio:.2f}x", verdict)

    def slowdown(self, case, ours_s, baseline, baseline_s, ceiling=None):
        """How many times as long as the baseline."""
        ratio = ours_s / baseline_s
        verdict = "" if ceiling is None else f"at most {ceiling:g}x: {'met' if ratio <= ceiling else 'MISSED'}"
        row = (duration(ours_s), f"{baseline}, {duration(baseline_s)}", f"{ratio:.2f}x as long", verdict)
        self._table.add_row(case, *row)

    def limit(self, case, value, limit, unit):
        verdict = f"at most {limit:,.0f}: {'met' if value <= limit else 'MISSED'}"
        self._table.add_row(case, f"{value:,.0f} {unit}", "", "", verdict)

    def show(self):
        Console(width=150).print(self._table)
