"""Orders in which to draw things."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")


def shuffled(items: Sequence[T], rng: Random) -> list[T]:
    return rng.sample(items, len(items))


def child_rng(rng: Random) -> Random:
    """A separate generator for one start area, so that its routes do not depend on which split takes it."""
    return Random(rng.getrandbits(64))


def round_robin(sources: Iterable[Iterator[T]]) -> Iterator[T]:
    """One item from each source in turn, until all are empty. A source is opened only when its turn comes.

    >>> "".join(round_robin(map(iter, ["ab", "", "cde"])))
    'acbde'
    """
    unopened, opened = iter(sources), deque[Iterator[T]]()
    while (source := next(unopened, None) or (opened.popleft() if opened else None)) is not None:
        if (item := next(source, None)) is not None:
            opened.append(source)
            yield item


def shuffled_by_kind(items: Sequence[T], kind_of: Callable[[T], Hashable], rng: Random) -> Iterator[T]:
    """Shuffled, with the kinds taking turns, so that a rare kind comes as early as a common one."""
    by_kind = defaultdict(list)
    for item in shuffled(items, rng):
        by_kind[kind_of(item)].append(item)
    return round_robin(map(iter, by_kind.values()))
