"""Call chains: the trail that refuses loops, and the flag that keeps a read from writing.

Both travel in the host's envelope, where neither app code nor an HTTP client can set them.
"""

from typing import TYPE_CHECKING

from msgspec import Struct

from shoal.abi import Method
from shoal.errors import ShoalError
from shoal.names import full_name

if TYPE_CHECKING:
    from shoal.settings import Settings

Trail = tuple[str, ...]

EXPOSITION: Trail = ("exposition",)  # how a chain from HTTP starts
CADENCE: Trail = ("cadence",)  # and one that the clock starts


class Chain(Struct, array_like=True, gc=False):
    """What a run inherits from whatever led to it."""

    caller: str | None = None
    role: str | None = None
    trail: Trail = EXPOSITION
    readonly: bool = False
    may_search: bool = True  # no run before this one could write
    organization: str | None = None  # in which the caller has that role
    # A backup can claim any caller, so only the app that was made of it is told: this is its id.
    only_in: str | None = None
    dry: bool = False  # it began with a method that may change state, run as a view


def event_hop(app: str, event: str) -> str:
    return f"~{full_name(app)}.{event}"


def enter(trail: Trail, app: str, method: Method, settings: "Settings") -> Trail:
    """The trail with a method's hop added. Raises LOOP if it is too deep or goes in a circle."""
    hop = f"{full_name(app)}.{method.name}"
    if method.unchained:
        return (hop,)
    trail = (*trail, hop)
    if len(trail) > settings.trail_depth:
        raise ShoalError("LOOP", f"Call chain is {len(trail)} hops deep", trail=list(trail))
    if 0 < settings.trail_repeats <= (visits := trail.count(hop)):
        raise ShoalError("LOOP", f"'{hop}' is hop {visits} of this chain", trail=list(trail))
    return trail


def check_safe(chain: Chain, app: str, method: Method) -> None:
    if chain.readonly and not method.declared_view:
        raise ShoalError(
            "SAFETY",
            f"'{app}.{method.name}' may change state, and this call may only read",
            trail=[*chain.trail, f"{full_name(app)}.{method.name}"],
        )
