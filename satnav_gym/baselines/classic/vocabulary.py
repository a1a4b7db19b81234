"""Turning instructions into tokens."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

PADDING, UNKNOWN, END = range(3)
_FIRST_WORD = 3
_MAX_WORDS = 20_000


def split(text: str) -> list[str]:
    """Split text into words and punctuation. Chinese and Japanese have no spaces, so there each character is a word.

    >>> split("Turn LEFT, by 45°. 左转")
    ['turn', 'left', ',', 'by', '45', '°', '.', '左', '转']
    """
    return re.findall(r"[^\W\u3040-\u9fff]+|\S", unicodedata.normalize("NFKC", text).casefold())


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._tokens = {word: token for token, word in enumerate(words, start=_FIRST_WORD)}

    @classmethod
    def of(cls, instructions: Iterable[str]) -> "Vocabulary":
        counts = Counter(word for text in instructions for word in split(text))
        return cls(sorted(word for word, _ in counts.most_common(_MAX_WORDS)))

    def __len__(self) -> int:
        return _FIRST_WORD + len(self.words)

    def encode(self, text: str, max_tokens: int) -> list[int]:
        """The tokens of a text. There is at least one, so that attention always has an input.

        >>> Vocabulary(["go", "left"]).encode("Go right", max_tokens=10) == [3, UNKNOWN, END]
        True
        """
        return [*(self._tokens.get(word, UNKNOWN) for word in split(text)), END][:max_tokens]
