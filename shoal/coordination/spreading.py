"""Where leaders should be. A leader does most of its app's work."""

from collections.abc import Collection, Mapping

# An offer of the lead holds calls back for a while, and a replica that is behind can't take it.
OFFER_S = 2
OFFER_AGAIN_S = 10


def untried(nodes: Collection[str], offered_at: Mapping[str, float], now: float) -> list[str]:
    """Those to which the lead may be offered now."""
    recent = {node: now - at for node, at in offered_at.items() if now - at < OFFER_AGAIN_S}
    if any(age_s < OFFER_S for age_s in recent.values()):
        return []
    return [node for node in nodes if node not in recent]


def heir(
    leader: str, voters: Collection[str], fit: Collection[str], load: Mapping[str, int]
) -> str | None:
    """The node to hand over to, if the leader's is unfit or leads at least two groups more."""
    others = [node for node in voters if node in fit and node != leader]
    best = min(others, key=lambda node: load.get(node, 0), default=None)
    if best and (leader not in fit or load.get(leader, 0) - load.get(best, 0) > 1):
        return best
    return None
