"""Where leaders should be. A leader does most of its app's work."""

from collections.abc import Collection, Mapping


def heir(
    leader: str, voters: Collection[str], fit: Collection[str], load: Mapping[str, int]
) -> str | None:
    """The node to hand over to, if the leader's is unfit or leads at least two groups more."""
    others = [node for node in voters if node in fit and node != leader]
    best = min(others, key=lambda node: load.get(node, 0), default=None)
    if best and (leader not in fit or load.get(leader, 0) - load.get(best, 0) > 1):
        return best
    return None
