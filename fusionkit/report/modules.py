"""Following gene modules from split to split. Each split finds its own, so the same name need not be the same genes."""

from collections import Counter
from dataclasses import dataclass, field

from fusionkit.graph.attributions import Feature
from fusionkit.plugin.wiring import FEATURES
from fusionkit.report.subject import Subject

MEMBERS = "members"
# Of the genes in either.
_LEAST_SHARED = 0.5


@dataclass(eq=False)
class Modules:
    """`names` gives, for each split, the name that its modules have in the whole report."""

    names: list[dict[Feature, Feature]] = field(default_factory=list)
    versions: dict[Feature, list[set[str]]] = field(default_factory=dict)

    @classmethod
    def of(cls, subject: Subject) -> "Modules":
        modules = cls()
        for plan, notes, label in zip(subject.plans, subject.found("notes"), subject.split_names, strict=True):
            found = {
                (modality, name): set(genes)
                for stage in plan.stages
                for name, genes in notes.get(stage.id, {}).get(MEMBERS, {}).items()
                for modality in stage.steps[0].inputs[FEATURES]
            }
            modules.add(found, label)
        return modules

    def add(self, found: dict[Feature, set[str]], label: str) -> None:
        """Pairs a split's modules with the earlier ones, the most alike first."""
        likeness = [
            (shared / (len(genes) + len(versions[0]) - shared), own, known)
            for own, genes in found.items()
            for known, versions in self.versions.items()
            if known[0] == own[0] and (shared := len(genes & versions[0]))
        ]
        names: dict[Feature, Feature] = {}
        for share, own, known in sorted(likeness, reverse=True):
            if share >= _LEAST_SHARED and own not in names and known not in names.values():
                names[own] = known
        for own, genes in found.items():
            name = names.setdefault(own, (own[0], f"{own[1]} ({label})") if own in self.versions else own)
            self.versions.setdefault(name, []).append(genes)
        self.names.append(names)

    def name(self, split: int, modality: str, feature: str) -> Feature:
        return self.names[split].get((modality, feature), (modality, feature))

    def genes(self, module: Feature) -> list[str]:
        """Those that it has in at least half of the splits that found it."""
        versions = self.versions[module]
        counts = Counter(gene for genes in versions for gene in genes)
        return sorted(gene for gene, count in counts.items() if 2 * count >= len(versions))
