"""The words that an item is indexed by, and those that a query looks for. None holds any syntax."""

from __future__ import annotations

import itertools
import re
import unicodedata
from datetime import datetime

# Han, kana, Hangul and Thai, whose words are not set apart by spaces.
_UNSPACED = (
    "\u0e01-\u0e4e\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # whose vowel signs are no letters to Python
_WORD = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)")
_ACCENT = re.compile("[\u0300-\u036f]")
_LONGEST_WORD = 64
_MOST_IN_A_QUERY = 100
_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_DAY = r"([0-9]{1,2})(?:st|nd|rd|th)?"
_MONTH = re.compile(rf"(?:\b{_DAY}(?: of)? )?\b({_MONTHS})\b(?: {_DAY}\b)?")
_IN_FIGURES = re.compile(r"(?:[0-9]{4}-([0-9]{2})(?:-([0-9]{2}))?|([0-9]{1,2})月(?:([0-9]{1,2})[日号])?)")
_YEAR = re.compile(r"(?<![0-9])(?:19|20)[0-9]{2}(?![0-9])")

_FILLERS = frozenset(
    re.findall(
        r"\w+",
        """a about all also am an and any are as at be been being both but by can could d did do does
    doing each for from had has have having he her here hers herself him himself his how i if in into is it
    its itself just ll m many me might much my of ok okay on or our please re s shall she should so some such
    t than thanks that the their them themselves then there these they this those to too us ve very was we
    were what when where which while who whom whose why will with would yes you your""",
    )
)
_FILLER_CHARACTERS = frozenset(
    "的了吗呢吧啊是在我你您他她它们这那哪什么怎样和与或也都就很有个把被对给请要会能不一"
)


def _parts(text: str) -> list[tuple[str, str]]:
    folded = unicodedata.normalize("NFKD", text).casefold()
    return _WORD.findall(unicodedata.normalize("NFC", _ACCENT.sub("", folded)))


def _pairs(characters: str) -> list[str]:
    return list(map("".join, itertools.pairwise(characters)))


def words_of(text: str) -> list[str]:
    """A script without spaces gives each character and each pair of them."""
    found: list[str] = []
    for characters, word in _parts(text):
        found += [word[:_LONGEST_WORD]] if word else [*characters, *_pairs(characters)]
    return found


def telling_words(query: str) -> list[str]:
    """Without those that any text has. Of a long query, its start and its end."""
    found: list[str] = []
    for characters, word in _parts(query):
        is_one_word = len(characters) <= 2 and _FILLER_CHARACTERS.isdisjoint(characters)
        units = [characters] if is_one_word else [*_pairs(characters), *characters]
        found += (
            [word[:_LONGEST_WORD]] if word else [unit for unit in units if set(unit) - _FILLER_CHARACTERS]
        )
    return _some([word for word in found if word not in _FILLERS])


def query_words(query: str) -> list[str]:
    return (telling_words(query) or _some(words_of(query))) + _dates_in(query[-10_000:])


def _some(words: list[str]) -> list[str]:
    distinct, half = list(dict.fromkeys(words)), _MOST_IN_A_QUERY // 2
    return distinct if len(distinct) <= _MOST_IN_A_QUERY else distinct[:half] + distinct[-half:]


def date_words(when: datetime) -> list[str]:
    return [
        _date(when.year, 0, 0),
        *_within(0, when.month, when.day),
        *_within(when.year, when.month, when.day),
    ]


def _date(year: object, month: int, day: int) -> str:
    return f"0y{year}m{month}d{day}"


def _within(year: object, month: int, day: int) -> list[str]:
    return [_date(year, month, 0), *([_date(year, month, day)] if day else [])]


def _dates_in(query: str) -> list[str]:
    """As exact as the query is, since a whole year would match most of a store."""
    days = [
        (_MONTHS.split("|").index(name) + 1, int(before or after or 0))
        for before, name, after in _MONTH.findall(query)
        if name != "May" or before or after or not query.startswith("May")
    ]
    for month, day, chinese_month, chinese_day in _IN_FIGURES.findall(query):
        days.append((int(month or chinese_month), int(day or chinese_day or 0)))
    years = _some(_YEAR.findall(query))
    if not days:
        return [_date(year, 0, 0) for year in years]
    return _some(
        [word for year in years or ["0"] for month, day in days for word in _within(year, month, day)]
    )
