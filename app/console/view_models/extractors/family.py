"""An extractor's name with all its versions, which each of its pages is about."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends

from app.http.auth.access import ServiceDep
from app.records.catalog.extractors import list_available, unknown_extractor_error
from app.state.catalog import ExtractorView
from ledger.store.ledger import Ledger


@dataclass(frozen=True)
class Family:
    name: str
    versions: list[ExtractorView]
    """Oldest first."""

    @property
    def usable(self) -> list[ExtractorView]:
        return [each for each in self.versions if not (each.retired or each.candidate)]

    @property
    def live(self) -> ExtractorView | None:
        return self.usable[-1] if self.usable else None

    @property
    def candidates(self) -> list[ExtractorView]:
        return [each for each in self.versions if each.candidate and not each.retired]

    @property
    def shown(self) -> ExtractorView:
        return self.live or (self.candidates or self.versions)[-1]

    @property
    def is_on_record(self) -> bool:
        """False for a built-in extractor that has not been used."""
        return self.shown.registered_at is not None

    @property
    def path(self) -> str:
        return f"/console/extractors/{self.name}"

    def id_of(self, version: ExtractorView) -> str:
        return f"{self.name}@{version.version}"

    def version(self, number: int) -> ExtractorView:
        if not 1 <= number <= len(self.versions):
            raise unknown_extractor_error(f"{self.name}@{number}", map(self.id_of, self.versions))
        return self.versions[number - 1]


def list_families(ledger: Ledger) -> dict[str, Family]:
    versions = defaultdict(list)
    for each in list_available(ledger):
        versions[each.name].append(each)
    return {name: Family(name, versions[name]) for name in sorted(versions)}


def find_family(extractor_name: str, service: ServiceDep) -> Family:
    if extractor_name not in (families := list_families(service.ledger)):
        raise unknown_extractor_error(extractor_name, families)
    return families[extractor_name]


FamilyDep = Annotated[Family, Depends(find_family)]
