"""Deleting a member of a fleet."""

from dataclasses import dataclass

from service.store.draft import Change, Draft
from service.store.record import Step


@dataclass
class DeleteMember(Change[None]):
    key: str
    frees = True

    def apply(self, draft: Draft) -> None:
        draft.step(Step(delete_member=self.key))
