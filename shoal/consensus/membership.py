"""The next step from the members that a group has towards the nodes that should hold it."""

from collections.abc import Collection, Mapping

from shoal.consensus.log import Member


def next_members(
    members: list[Member],
    wanted: Collection[str],
    *,
    leader: str,
    found: Mapping[str, str],
    current: Collection[str],
) -> list[Member] | None:
    """The members after one change, or None if there is none to make now.

    `found` has the ids of stores that are not members, by node, and `current` the nodes whose
    members keep up with the leader. A change adds or removes one voter at most, so that any
    majority before it meets any majority after it. A leader never removes itself.
    """

    def without(node: str) -> list[Member]:
        return [member for member in members if member.node != node]

    # A store that was replaced will never answer again, so its vote goes at no cost.
    for node, store_id in found.items():
        if node in wanted:
            return [*without(node), Member(store_id, node, voter=False)]

    for member in members:
        if not member.voter and member.node not in wanted:
            return without(member.node)
        if not member.voter and member.node in current:
            return [*without(member.node), Member(member.id, member.node, voter=True)]

    voters = [member.node for member in members if member.voter]
    if len(voters) > len(wanted):
        unwanted = [node for node in voters if node not in wanted and node != leader]
        for node in sorted(unwanted, key=lambda node: node in current):
            staying = [voter for voter in voters if voter != node]
            if sum(voter in current for voter in staying) > len(staying) // 2:
                return without(node)
    return None
