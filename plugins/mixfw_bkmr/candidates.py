"""Which features are candidates, grouped or forced, as the options state it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import InputError, at_key, select_names
from mixfw_bkmr.priors import Slab, Slot


@dataclass(frozen=True)
class Candidates:
    forced: list[int]
    groups: dict[str, list[int]]
    """A feature that is in no stated group, and not forced, is a group of one under its own name."""

    @classmethod
    def of(cls, features: list[str], groups: Mapping[str, Sequence[str]], force: Sequence[str]) -> Self:
        with at_key("force"):
            forced = features if list(force) == ["all"] else select_names(force, features, "`features`")
        owner = dict.fromkeys(forced, "forced")
        members: dict[str, list[str]] = {}
        for group, selectors in groups.items():
            with at_key("groups", group):
                members[group] = select_names(selectors, features, "`features`")
                if not members[group]:
                    raise InputError("the group is empty. List its features, or remove it.")
                for name in members[group]:
                    if name in owner:
                        raise InputError(f"{name} is in this group and also {owner[name]}. Keep it in one place.")
                    owner[name] = f"in the group {group}"
        for name in features:
            if name not in owner and members.setdefault(name, [name]) != [name]:
                raise InputError(f"the feature {name} is a group of its own. Rename this group.", "groups", name)
        position = {name: index for index, name in enumerate(features)}
        indices = {group: [position[name] for name in names] for group, names in members.items()}
        return cls([position[name] for name in forced], indices)

    def slots(
        self, slabs: Sequence[Slab], forced_r: Literal["separate", "shared"] | float
    ) -> tuple[list[Slot], Floats]:
        """The r that are sampled, and by feature those that are fixed."""
        slots = [
            Slot((feature,), slabs[feature], group)
            for group, members in enumerate(self.groups.values())
            for feature in members
        ]
        fixed = np.zeros(len(slabs))
        if forced_r == "separate":
            slots += [Slot((feature,), slabs[feature], None) for feature in self.forced]
        elif not self.forced:
            raise InputError("no feature is forced. Name some under `force`, or remove this option.", "forced_r")
        elif forced_r == "shared":
            if len({slabs[feature] for feature in self.forced}) > 1:
                raise InputError("features that share one r need one prior. Give them the same numbers.", "r_prior")
            slots.append(Slot(tuple(self.forced), slabs[self.forced[0]], None))
        else:
            fixed[self.forced] = forced_r
        return slots, fixed
