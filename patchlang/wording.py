"""Words for messages and reports."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Escape control characters, so that a name in a model cannot drive a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def did_you_mean(word: str, options: Iterable[str]) -> str | None:
    spellings: defaultdict[str, list[str]] = defaultdict(list)
    for option in dict.fromkeys(options):
        spellings[option.lower()].append(option)
    wanted = word.lower()
    close = [key for key in spellings if key == wanted or key.endswith("/" + wanted)]
    close = close or difflib.get_close_matches(wanted, spellings, n=3, cutoff=0.65)
    found = [option for key in close for option in spellings[key]][:3]
    return f"did you mean {listing(found, 'or')}?" if found else None


def listing(items: Sequence[object], conjunction: str = "and", most: int = 6) -> str:
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most} more")
    return "".join(words) if len(words) < 2 else f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("ch") else "s")


def a(noun: str) -> str:
    """The noun with its indefinite article."""
    return ("an " if noun[:1].lower() in "aeio" or noun.lower().startswith("un") else "a ") + noun


def shortened(text: str, width: int = 60) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 3] + "..."
