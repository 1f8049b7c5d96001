"""Which column of a table is which."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from algorithms.data.rows import array_name
from algorithms.numerics.errors import InvalidInput
from service.formats.reading import Reading, Roles, listing, quote


@dataclass
class Plan:
    """The positions of a table's columns, by role."""

    names: list[str]
    features: list[int]
    target: list[int]
    weight: int | None = None
    id: int | None = None
    is_error: bool = False
    keep: list[int] = field(default_factory=list)

    @property
    def used(self) -> list[int]:
        others = [at for at in (self.weight, self.id) if at is not None]
        return self.features + self.target + others + self.keep


def fold(name: str) -> str:
    """A name without its case, padding and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Names:
    """Looks up the names that a request gives among a table's columns."""

    def __init__(self, names: Sequence[str], remembered: tuple[str, ...] = ()) -> None:
        self.names = names
        self._remembered = remembered

    def find(self, value: str, optional: bool = False) -> list[int]:
        """The columns with this name, or with each name in this comma-separated list."""
        if found := self.match(value, optional):
            return found
        for part in filter(str.strip, value.split(",")):
            matches = self.match(part, optional)
            if not matches and not optional:
                raise InvalidInput(
                    f"There is no column {quote(part.strip())}. The columns are {listing(self.names)}.",
                    code="unknown_column",
                )
            found += matches
        return found

    def match(self, name: str, optional: bool = False) -> list[int]:
        exact = [at for at, column in enumerate(self.names) if column == name.strip()]
        # A remembered name is spelled right already: an absent target T must not take the feature t with it.
        if exact or (optional and name in self._remembered):
            return exact
        folded = fold(name)
        return [at for at, column in enumerate(self.names) if fold(column) == folded]

    def distinct(self, values: Sequence[str | None], optional: bool) -> list[int]:
        """The columns for a role that must say exactly which it means."""
        found: list[int] = []
        for value in filter(None, values):
            matches = self.find(value, optional)
            if len(matches) > value.count(",") + 1 and not optional:
                raise InvalidInput(f"Several columns are called {quote(value)}. Give each its own name.")
            found += matches
        return list(dict.fromkeys(found))


def plan_table(header: Sequence[str], reading: Reading, fixed: bool = True) -> Plan:
    """Give each column its role; those with no name have none. Without a `fixed` header, any may be absent."""
    roles, labelled = reading.roles, reading.labelled
    names = [name.strip() for name in header]
    lookup = Names(names, roles.remembered)
    if labelled and not (roles.target or roles.error):
        raise InvalidInput(
            f"Say which column to learn with ?target=. The columns are {listing([*filter(None, names)])}.",
            code="no_target",
            columns=[*filter(None, names)][:1_000],
        )
    if labelled and roles.error and reading.classify:
        raise InvalidInput("Only regression models take ?error=. Name the column of classes with ?target=.")
    error = lookup.distinct(roles.error, not labelled)
    target = lookup.distinct(roles.target, not labelled or bool(error))
    weight = lookup.distinct([roles.weight], not labelled or roles.weight in roles.remembered)
    ids = lookup.distinct([roles.id], False)
    if labelled and not error:
        target = _in_known_order(names, target, reading)
    taught = (error or target) if labelled else []
    if labelled and not taught:
        raise InvalidInput(f"?target= names no column. The columns are {listing(names)}.", code="no_target")
    if len(weight) > 1 or len(ids) > 1 or (reading.classify and len(taught) > 1):
        raise InvalidInput("?weight=, ?id= and a classifier's ?target= each take one column.")
    if len({*taught, *weight, *ids}) < len(taught + weight + ids):
        raise InvalidInput("One column has two roles. Name different ones as target, weight and id.")
    ignored = [at for value in roles.ignore for at in lookup.find(value, not fixed or value in roles.remembered)]

    def spelled(positions: list[int]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names[at] for at in positions))

    weight_name, id_name = (names[found[0]] if found else None for found in (weight, ids))
    reading.resolved = Roles(spelled(target), spelled(ignored), weight_name, id_name, spelled(error), roles.remembered)
    if not fixed:
        # Another row may hold an ignored key that this one lacks.
        asked = [part.strip() for value in roles.ignore for part in value.split(",")]
        reading.resolved.ignore += tuple(part for part in asked if part and not lookup.find(part, optional=True))
    keep = lookup.distinct(reading.keep, not fixed)
    only_kept = [at for at in keep if not reading.is_feature(names[at])]
    taken = {*error, *target, *weight, *ids, *ignored, *only_kept}
    features = [at for at, name in enumerate(names) if name and at not in taken and name not in roles.remembered]
    _number_repeats(names, features, reading)
    if "" in names and any(names[names.index("") :]):
        reading.note("unnamed_column", f"Column {names.index('') + 1} has no name, so it is left out.")
    return Plan(
        names, features, taught, weight[0] if weight and labelled else None, ids[0] if ids else None, bool(error), keep
    )


def _in_known_order(names: list[str], target: list[int], reading: Reading) -> list[int]:
    """Targets match the model's outputs by name. Other names are taken in the order given."""
    sent, outputs = [fold(names[at]) for at in target], list(map(fold, reading.outputs))
    if sorted(sent) == sorted(outputs) and len(set(sent)) == len(sent):
        return [target[sent.index(name)] for name in outputs]
    moved = any(name in outputs and outputs.index(name) != place for place, name in enumerate(sent))
    if moved or any(names[at] in reading.known for at in target):
        learned = f"predict {listing(reading.outputs)}" if reading.outputs else "use that column as a feature"
        raise InvalidInput(
            f"?target= names {listing([names[at] for at in target])}, but the model has learned to {learned}. "
            "To change its target, use `fit` or another model.",
            code="wrong_target",
        )
    return target


def _number_repeats(names: list[str], features: list[int], reading: Reading) -> None:
    taken = set(names)
    counts: dict[str, int] = {}
    for at in features:
        name = names[at]
        counts[name] = counts.get(name, 0) + 1
        if counts[name] > 1:
            while f"{name}_{counts[name]}" in taken:
                counts[name] += 1
            names[at] = f"{name}_{counts[name]}"
            reading.note("repeated_column", f"Column {quote(name)} comes again, and is read as {quote(names[at])}.")


def array_names(width: int, reading: Reading) -> tuple[str, ...]:
    """What the positions of an array row are called."""
    declared = reading.array_names
    if declared is not None and len(declared) == width:
        return declared
    return _POSITIONS[:width] if width <= len(_POSITIONS) else tuple(map(array_name, range(width)))


_POSITIONS = tuple(map(array_name, range(1024)))
