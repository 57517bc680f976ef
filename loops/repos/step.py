"""The `working_copy` step: work on an item in a disposable copy, and freeze what comes of it as a candidate."""

from collections.abc import Sequence
from typing import Any

from loops.engine.definitions import store
from loops.engine.definitions.fields import Template
from loops.engine.leases import holding
from loops.engine.models import Reason
from loops.engine.steps.base import Step, Steps, walk_steps
from loops.engine.values import as_text, safe_text, shorten
from loops.engine.walk import Place
from loops.repos import candidates, copies, items
from loops.repos.copies import WorkingCopy
from loops.repos.git import Mirror
from loops.repos.models import Attempt, Candidate
from loops.repos.spec import RepoSpec
from loops.tools import ToolError
from rulings.errors import Refused
from rulings.specs import Spec


class InACopy(Spec):
    """Work on an item in a copy of its repository. The output has `candidate` (null if nothing changed) and `files`."""

    repo: Template
    """The name of a repo definition."""
    item: Template
    """The key of one of its items."""
    branch: Template | None = None
    """To start from and land on, in place of the repository's own."""
    afresh: bool = False
    """Leave out the files of the item's last candidate, which otherwise carry over while the base is the same."""
    steps: Steps
    """Their commands and file tools work in the copy."""


class WorkingCopyStep(Step):
    kind = "working_copy"
    working_copy: InACopy

    def walk(self, place: Place) -> Any:
        inside = place / "copy"  # Where other steps have the item or the attempt.
        if place.walk.script:  # A rehearsal's tools are scripted, and it must not use up a real item's attempts.
            return {"candidate": None, "files": [], "said": walk_steps(self.working_copy.steps, inside)}
        try:
            attempt = Attempt.objects.select_related("item").get(pk=self._begin(place))
            repo = store.named(RepoSpec, attempt.item.repo)
            if not place.walk.journal.find(f"{place.path}/.candidate"):
                items.hold(attempt.item, place.walk.run)  # A halt let go of it.

            def keep(patch: bytes) -> None:
                with holding(place.walk.lease):
                    Attempt.objects.filter(pk=attempt.pk).update(patch=patch)

            copy = WorkingCopy(repo, attempt.branch, attempt.base, bytes(attempt.patch), keep)
            with copies.offered(copy, place.walk.run.pk, place.path):
                said = walk_steps(self.working_copy.steps, inside)
            return self._freeze(place, attempt, copy, said)
        except (Refused, ToolError) as error:
            reason = Reason.ATTEMPT_CAP if isinstance(error, items.OutOfAttempts) else None
            raise place.failure(str(error), reason=reason) from None

    def parts(self) -> dict[str, Sequence[Step]]:
        return {"in the copy": self.working_copy.steps}

    def summary(self) -> str:
        return self.working_copy.repo

    def _begin(self, place: Place) -> int:
        if begun := place.walk.journal.find(f"{place.path}/.attempt"):
            return begun.body.result
        asked = self.working_copy
        repo = store.named(RepoSpec, as_text(place.render(asked.repo)))
        item = items.get(repo.name, as_text(place.render(asked.item)))
        branch, base = Mirror(repo).fetch(place.render(asked.branch) if asked.branch else None)
        if item.attempts >= items.MOST_ATTEMPTS:
            items.escalate(item, f"{items.MOST_ATTEMPTS} attempts did not settle it.")
        with holding(place.walk.lease):
            items.hold(item, place.walk.run)
            items.count_attempt(item)
            last = None if asked.afresh else item.candidates.filter(state=Candidate.State.OPEN, base=base).first()
            where = {"run_id": place.walk.run.pk, "path": place.path, "branch": branch, "base": base}
            attempt = Attempt.objects.create(item=item, patch=last.patch if last else b"", **where)
            return place.note("attempt", lambda: attempt.pk)

    def _freeze(self, place: Place, attempt: Attempt, copy: WorkingCopy, said: Any) -> dict[str, Any]:
        if frozen := place.walk.journal.find(f"{place.path}/.candidate"):
            return frozen.body.result
        copy.mirror.need(copy.branch, copy.base)
        tree = copy.mirror.tree_of(copy.base, copy.patch)
        changes = copy.mirror.changes(copy.base, tree)
        with holding(place.walk.lease):
            candidates.cancel(attempt.item, "A later attempt replaced it.")
            candidate = changes and Candidate.objects.create(
                item=attempt.item,
                **{name: getattr(attempt, name) for name in ["branch", "base", "run_id", "path"]},
                tree=tree,
                title=attempt.item.title,
                patch=copy.patch,
                changes=[change._asdict() for change in changes],
                summary=safe_text(shorten(as_text(said), 4000)),
            )
            output = {"candidate": candidate.name if candidate else None, "files": [each.path for each in changes]}
            return place.note("candidate", lambda: {**output, "said": said})
