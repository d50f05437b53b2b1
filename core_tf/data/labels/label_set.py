"""The ordered set of labels that a model knows."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from core_tf.data.examples import Example, count_unjudged, with_names
from core_tf.data.labels.structure import Structure
from core_tf.errors import UserError

LabelMap = Mapping[str, "str | None"]  # From an earlier name to the present one. None drops a label.
_FEW_LABELS = 250
_LONGEST_ACRONYM = 2  # `IT` and `it` may well be two labels.
_MERE_MARKS = re.compile(r"^#|(?<!\d)\.|\.(?!\d)|[^\w+#.]|_")  # Those in `c#`, `c++` and `1.10` tell names apart.


@dataclass(frozen=True)
class LabelSet:
    """A model's labels, and what training knew of them."""

    # The training rows that have each label, in the order of the model's outputs.
    counts: dict[str, int] = field(default_factory=dict)
    unjudged_counts: dict[str, int] = field(default_factory=dict)  # Only for labels that have such rows.
    descriptions: Mapping[str, str] = field(default_factory=dict)  # Of the labels that `--labels` declares.
    label_map: LabelMap = field(default_factory=dict)
    structure: Structure = Structure()
    inherited: Mapping[str, int] = field(default_factory=dict)  # From `--init_from`, with the rows that taught each.

    def counted_on(self, train: Sequence[Example]) -> LabelSet:
        """Takes the labels of the training rows, and then those that are only declared or inherited.

        A parent comes before its children, so that it wins where their scores are equal.
        """
        counts = count_labels(train)
        counts.update(dict.fromkeys(sorted({*self.descriptions, *self.inherited} - counts.keys()), 0))
        counts.update(dict.fromkeys(sorted(set(self.structure.parents.values()) - counts.keys()), 0))
        order = sorted(counts, key=lambda name: (-counts[name], len(self.structure.ancestors(name))))
        unjudged = count_unjudged(train)
        return dataclasses.replace(
            self,
            counts={name: counts[name] for name in order},
            unjudged_counts={name: unjudged[name] for name in order if unjudged[name]},
        )

    def applied_to(self, examples: Sequence[Example]) -> Sequence[Example]:
        """Gives rows the labels that they would have had in training: mapped, and with their ancestors."""
        return self.structure.completed(self.renamed(examples))

    def renamed(self, examples: Sequence[Example]) -> Sequence[Example]:
        """Applies the map, also to other spellings of the names that it or the model has."""
        known = dict.fromkeys([*self.counts, *self.label_map])
        others = usual_spellings(count_labels(examples), known)
        return relabel(
            examples, {**self.label_map, **{old: self.label_map.get(new, new) for old, new in others.items()}}
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.counts)

    @property
    def absent(self) -> tuple[str, ...]:
        """The labels that an earlier run's rows taught, and that none of these rows has."""
        return tuple(label for label, rows in self.inherited.items() if rows and not self.counts[label])


def count_labels(examples: Iterable[Example]) -> dict[str, int]:
    """Counts each label's rows, in the models' order: falling frequency, ties by name."""
    counts = Counter(label for example in examples for label in example.labels)
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def followed(label_map: LabelMap) -> dict[str, str | None]:
    """Follows each chain of renames to its end, so that one label does not become two. Two names may swap."""

    def end(old: str) -> str | None:
        chain = [old]
        while (new := label_map.get(chain[-1], chain[-1])) is not None and label_map.get(new, new) != chain[-1]:
            if new in chain:
                raise UserError(f"The label map goes in a circle: {' to '.join(map(repr, [*chain, new]))}. Break it.")
            chain.append(new)
        return new

    return {old: end(old) for old in label_map}


def relabel(examples: Sequence[Example], label_map: LabelMap) -> Sequence[Example]:
    """Renames, merges and drops labels. A merged label is unjudged where one part is, unless another part is a yes."""

    def renamed(names: Sequence[str]) -> Iterable[str]:
        return filter(None, (label_map.get(name, name) for name in names))

    return with_names(examples, renamed) if label_map else examples


def usual_spellings(names: Iterable[str], settled: Collection[str] = ()) -> dict[str, str]:
    """Maps each name that is another's but for its case, its width or a number's `.0` to the first of those.

    The `settled` names come first, and stay as they are.
    """
    first: dict[str, str] = {}
    spellings = {}
    for name in [*settled, *sorted(names, key=lambda name: name.endswith((".", ".0")))]:
        plain = re.sub(r"^(-?\d+)\.0$", r"\1", unicodedata.normalize("NFKC", name))
        key = plain.casefold().removesuffix(".") if len(plain) > _LONGEST_ACRONYM else plain
        if first.setdefault(key, name) != name and name not in settled:
            spellings[name] = first[key]
    return spellings


def listed(names: Collection[str], most: int = 8) -> str:
    """Spells out the first few names for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, sorted(names)[:most])) + more


def similar_names(labels: Collection[str]) -> list[list[str]]:
    """Groups names that differ in case, accents, punctuation or a plural; among few labels, also in one letter."""
    by_key = defaultdict(list)
    for label in labels:
        plain = _MERE_MARKS.sub("", unicodedata.normalize("NFKD", label.casefold())) or label
        keys = {plain, plain.removesuffix("s") if len(plain) > 3 else plain}
        # Codes such as math.PR and math.RT differ on purpose, and so do most neighbours in a long list: butter, batter.
        if 5 <= len(plain) <= 40 and "." not in label and len(labels) <= _FEW_LABELS:
            keys |= {plain[:index] + plain[index + 1 :] for index, letter in enumerate(plain) if letter.isalpha()}
        for key in keys:
            by_key[key].append(label)
    return [list(group) for group in sorted({tuple(group) for group in by_key.values() if len(group) > 1})]
