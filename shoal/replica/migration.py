"""What an upgrade does to stored data: which collections are written anew, and which are lost."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import Raw

from shoal import values
from shoal.abi import Abi, Collection
from shoal.errors import ShoalError
from shoal.replica.applog import AppLog
from shoal.runs import Outcome, Run, Write
from shoal.sandbox import Program
from shoal.sdk.layout import DUE, expires_space, family, split_private
from shoal.store import Reader

PAGE_ROWS = 256
PAGE_BYTES = 256 * 1024
SCAN_ROWS = 32  # read at a time, since their size isn't known beforehand

Rows = list[tuple[str, bytes]]


def refusal(problem: str) -> ShoalError:
    return ShoalError("MIGRATION_FAILED", f"the app was not upgraded: {problem}")


@dataclass
class Move:
    """An old collection whose entities are written anew."""

    source: Collection
    target: Collection
    migrates: bool
    read: int = 0
    kept: int = 0
    example: str = ""


class Plan:
    def __init__(self, old: Abi, new: Abi, drop: Sequence[str]) -> None:
        self.drop = drop
        self.moves: list[Move] = []
        self.warnings: list[str] = []
        self._old = {collection.name: collection for collection in old.collections}
        self._new = {collection.name: collection for collection in new.collections}
        carried = {self._carry(target) for target in new.collections}
        self.lost = [each for each in old.collections if each.name not in carried]
        changed = self.lost + [each for m in self.moves for each in (m.source, m.target)]
        self.families = {each.name for each in changed} | {DUE for each in changed if each.ttl}

    def _carry(self, target: Collection) -> str | None:
        """Note how a collection gets its entities. Returns the old one that they come from."""
        migration = target.migration
        was = migration.was if migration else None
        renamed = was in self._old and was not in self._new
        source = self._old.get(was if was and renamed else target.name)
        if source is None or source.private != target.private:
            return None
        retyped = source.schema != target.schema
        migrates = renamed or bool(migration and not was and retyped)
        if renamed or retyped or ({*source.index}, source.ttl) != ({*target.index}, target.ttl):
            self.moves.append(Move(source, target, migrates))
        if migration and not was:
            fate = "has run" if retyped else "was not run, since the type is the same"
            self.warnings.append(
                f"The migration of {target.name} {fate}. "
                "Remove it, or it will run when the type next changes"
            )
        return source.name

    def why_lost(self, name: str) -> str:
        if name in self._new:
            return "It has become private or public, or another has taken its name: keep it"
        return f"Move it with @app.migrate(NEW_NAME, was={name!r})"


class Migration:
    """It reads the old state, which must not change meanwhile, and runs the new code."""

    def __init__(
        self, plan: Plan, program: Program, state: Reader, app_log: AppLog, entry_bytes: int
    ) -> None:
        self._plan, self._program, self._state = plan, program, state
        self._app_log, self._entry_bytes = app_log, entry_bytes
        self._now = time.time()

    def pages(self) -> Iterator[list[Write]]:
        """All the rows that the plan's families are to have. Raises MIGRATION_FAILED."""
        plan = self._plan
        for lost in plan.lost:
            if lost.name not in plan.drop and (space := next(self._spaces(lost), None)):
                raise refusal(
                    f"it would drop the collection {lost.name}, which holds "
                    f"{lost.name}[{self._page(space, '', 1)[0][0]!r}]. "
                    f"{plan.why_lost(lost.name)}, or lose it with --drop {lost.name}"
                )
        for move in plan.moves:
            for space in self._spaces(move.source):
                yield from self._rewritten(move, space)
            if move.read and not move.kept and (name := move.source.name) not in plan.drop:
                raise refusal(
                    f"the migration returned None for all of {name}, such as "
                    f"{name}[{move.example!r}]. Return the new value, or lose them all with "
                    f"--drop {name}"
                )
        if DUE in plan.families:
            yield from self._other_due_times()

    def _spaces(self, collection: Collection) -> Iterator[str]:
        """Those that hold some of its entities."""
        name, state = collection.name, self._state
        if collection.private:
            return (space for space, _, _ in state.sizes() if split_private(space)[1] == name)
        return iter([name] if state.count(name) else [])

    def _rewritten(self, move: Move, space: str) -> Iterator[list[Write]]:
        start, singly, prefix = "", 0, split_private(space)[0]
        while rows := self._page(space, start, 1 if singly else PAGE_ROWS):
            outcome, singly = self._run(move, prefix, rows), max(singly - 1, 0)
            if failure := outcome.failure:
                if failure.code == "APP_ERROR":  # it names the entity itself
                    raise refusal(failure.message)
                if len(rows) == 1:
                    where = f"{move.source.name}[{rows[0][0]!r}]"
                    raise refusal(f"migrating {where}: {failure.message}")
                singly = len(rows)  # to find the entity at fault
                continue
            done = self._done(move, outcome, len(rows))
            move.read, move.example = move.read + done, move.example or rows[0][0]
            move.kept += sum(write[0] == prefix + move.target.name for write in outcome.writes)
            start = rows[done - 1][0] + "\0"
            yield outcome.writes

    def _run(self, move: Move, prefix: str, rows: Rows) -> Outcome:
        args = {
            "collection": move.target.name,
            "from": move.source.name,
            "private": prefix,
            "migrate": move.migrates,
            "drop": self._plan.drop,
            "room": min(PAGE_BYTES, self._entry_bytes // 2),
            "rows": [(key, Raw(old), self._written(move.source, prefix, key)) for key, old in rows],
        }
        run = Run("__migrate", values.encode(args))
        (outcome,) = self._program.run([run], self._state, warm=False)
        self._app_log.add("migrate", outcome.log)
        return outcome

    def _written(self, source: Collection, prefix: str, key: str) -> float:
        """When an entity was last written, if its due time tells that. If not, now."""
        due = source.ttl and self._state.get(expires_space(prefix, source.name), key)
        return int(due) / 1000 - source.ttl if source.ttl and due and due.isdigit() else self._now

    def _done(self, move: Move, outcome: Outcome, given: int) -> int:
        own = {move.target.name, *([DUE] if move.target.ttl else [])}
        match values.decode(outcome.result):
            case {"migrated": int(done)} if 0 < done <= given:
                if all(value and family(space) in own for space, _, value in outcome.writes):
                    return done
        raise refusal(f"{move.target.name} must be written anew, and the component can't do that")

    def _other_due_times(self) -> Iterator[list[Write]]:
        """All collections share the space of due times, so it is copied for those that stay."""
        start, changed = "", self._plan.families
        while rows := self._page(DUE, start, PAGE_ROWS):
            yield [(DUE, *row) for row in rows if family(row[0].split(":")[1]) not in changed]
            start = rows[-1][0] + "\0"

    def _page(self, space: str, start: str, limit: int) -> Rows:
        rows: Rows = []
        size = 0
        while piece := self._state.scan(space, start, None, min(limit, SCAN_ROWS), False):
            for key, value in piece:
                rows.append((key, value))
                size += len(key) + len(value)
                if size > PAGE_BYTES or len(rows) == limit:
                    return rows
            start = key + "\0"
        return rows
