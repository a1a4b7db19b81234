"""A run's errors, grouped by cause."""

import re
from collections import defaultdict

from satnav_gym.evaluation.analysis.runs import EvaluatedEpisode, EvaluatedRun

# Numbers, addresses in memory, and hexadecimal ids such as a request's.
_NUMBER = re.compile(
    r"0x[0-9a-f]{6,}|\b[0-9a-f]{8}[0-9a-f-]*\b|-?\d+(?:[.,]\d+)*(?:e[+-]?\d+)?(?: ?(?:[KMGT]i?B|bytes)\b)?"
)


def group_errors(run: EvaluatedRun) -> list[list[EvaluatedEpisode]]:
    """The episodes with errors, grouped by code, type and masked message. The largest group comes first."""
    groups = defaultdict(list)
    for each in run.episodes:
        if each.has_error:
            groups[each.error_code, mask_numbers(each.error.replace(str(each.key), "#"))].append(each)
    return sorted(groups.values(), key=len, reverse=True)


def mask_numbers(message: str) -> str:
    """A message without the numbers that differ from one episode to the next.

    >>> mask_numbers("Tried to allocate 1.50 GiB on GPU 0"), mask_numbers("Tried to allocate 512 MiB on GPU 3")
    ('Tried to allocate # on GPU #', 'Tried to allocate # on GPU #')
    """
    return _NUMBER.sub("#", message)
