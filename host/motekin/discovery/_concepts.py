"""What devices measure and do, and the phrases that name or hint at each: the vocabulary, and concepts.toml."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

from motekin.discovery._service import Service
from motekin.discovery._text import stem, words
from motekin.vocabulary import find_quantity, quantities

SURE = 0.75  # from this chance on, a filter or a group takes a device to have a concept
_VAGUE = 0.5
_IN_NAME = 0.7  # a name may be a brand's or a room's, unless it is all that there is
_NOT = ("without", "no", "non")
_TITLES = {"pm25": "PM2.5", "pm10": "PM10", "ph": "pH", "uv_index": "UV index", "gps_location": "GPS location"}

Chances = dict[str, float]  # by concept


@dataclass
class Phrase:
    states: Chances = field(default_factory=dict)  # what a device so described has
    asks: Chances = field(default_factory=dict)  # what a query that has it wants: any of these
    outright: bool = False  # it names what it asks for, where an everyday word only hints


class Lexicon:
    def __init__(self) -> None:
        data = tomllib.loads(Path(__file__).with_name("concepts.toml").read_text(encoding="utf-8"))
        self.implies: dict[str, Chances] = data["implies"]
        self.near: dict[str, Chances] = data["near"]
        self.generic = {stem(word) for word in data["generic"]}
        self.spellings: set[str] = set()
        self.glosses: dict[str, list[str]] = {}  # for the sentence model: a description, a word list, then each word
        self._phrases: dict[tuple[str, ...], Phrase] = {}
        entries = [(q.term, q.description, q.synonyms, q.everyday_words) for q in quantities()]
        entries += [(term, f["description"], f["names"], f["everyday_words"]) for term, f in data["functions"].items()]
        for term, description, names, everyday in entries:
            self.glosses[term] = [f"{title(term)}: {description}", ", ".join(everyday), *everyday, title(term)]
            for name in (term, *names):
                phrase = self._phrase(name)
                phrase.states[term] = _VAGUE if name in data["vague"] else 1
                phrase.asks[term] = 1
                phrase.outright |= name not in data["vague"]
        for names, chances in data["kinds"].items():
            best = max(chances.values(), default=0)
            for name in names.split("|"):
                phrase = self._phrase(name)
                phrase.asks |= {term: 1 for term, chance in chances.items() if chance == best}
                phrase.states, phrase.outright = chances, best > SURE
        for term, _, _, everyday in entries:
            for phrase in map(self._phrase, everyday):
                if not phrase.outright:
                    phrase.asks[term] = 1
        self._stating = {key: phrase for key, phrase in self._phrases.items() if phrase.states or not phrase.asks}
        self._longest = {key[0]: len(key) for key in sorted(self._phrases, key=len)}

    def _phrase(self, text: str) -> Phrase:
        self.spellings.update(words(text))
        return self._phrases.setdefault(tuple(map(stem, words(text))), Phrase())

    def has_word(self, term: str) -> bool:
        return term in self._longest

    def names_alone(self, term: str) -> bool:
        return (term,) in self._stating

    def scan(self, stems: Sequence[str], *, query: bool = False) -> Iterator[tuple[range, Phrase]]:
        """Phrases from left to right, the longest first, so that "colour temperature" is no temperature."""
        phrases, end = self._phrases if query else self._stating, 0
        for start, first in enumerate(stems):
            if start >= end:
                for stop in range(min(start + self._longest.get(first, 0), len(stems)), start, -1):
                    if phrase := phrases.get(tuple(stems[start:stop])):
                        yield range(start, stop), phrase
                        end = stop
                        break


@cache
def lexicon() -> Lexicon:
    return Lexicon()


def title(concept: str) -> str:
    return _TITLES.get(concept, concept.replace("_", " "))


@lru_cache(maxsize=4096)
def label_concept(label: str) -> str:
    """The concept that a quantity's label names. A label outside the vocabulary is a concept of its own."""
    if quantity := find_quantity(label):
        return quantity.term
    stems = [stem(word) for word in words(label)]
    for span, phrase in lexicon().scan(stems):
        if len(span) == len(stems) and phrase.outright and len(phrase.asks) == 1:
            return next(iter(phrase.asks))
    return own_concept(label)


def own_concept(label: str) -> str:
    """Dots stay, so that PM1.0 is not PM10."""
    return "_".join(re.split(r"[\s_-]+", label.strip().casefold()))


def concepts_of(service: Service) -> Chances:
    """The chance that a service has each concept. Where its quantities are known, none is guessed at."""
    if not service.quantities:
        trust = _IN_NAME if service.function or service.interface else 1
        named = {term: trust * chance for term, chance in _described(service.name).items()}
        return best_of(_described(service.function), named) if named else _described(service.function)
    found = {label_concept(label): 1.0 for label in service.quantities}
    # "Fridge temperature" is a temperature, though the vocabulary has no such label.
    read = [_stated(label) for label in service.quantities if not find_quantity(label)]
    read += [_stated(part) for part in service.function.split(", ") if part not in service.quantities]
    return best_of(found, *({term: 0.9 * chance for term, chance in chances.items()} for chances in read))


def best_of(*all_chances: Chances) -> Chances:
    best: Chances = {}
    for chances in all_chances:
        for term, chance in chances.items():
            best[term] = max(chance, best.get(term, 0))
    return best


def _stated(text: str, *, denied: bool = False) -> Chances:
    """What a text says that a device has, or what it says that it lacks."""
    # No phrase runs across a comma: "light, temperature" lists two things.
    clauses = ([stem(word) for word in words(clause)] for clause in text.split(","))
    found = ((stems, span, phrase) for stems in clauses for span, phrase in lexicon().scan(stems))
    return best_of(
        *(p.states for stems, span, p in found if (span.start > 0 and stems[span.start - 1] in _NOT) == denied)
    )


@lru_cache(maxsize=8192)
def _described(text: str) -> Chances:
    stated = _stated(text)
    lacks = _stated(text, denied=True) if stated else {}
    implied = (
        {other: chance * share for other, share in lexicon().implies.get(term, {}).items() if other not in lacks}
        for term, chance in stated.items()
    )
    return best_of(stated, *implied)
