"""Messages that were given up on, as the owner sees them."""

from typing import Any

from msgspec import Raw

from shoal.mail import Message
from shoal.names import full_name
from shoal.replica.turns import Home


def describe(home: Home, position: int, message: Message) -> dict[str, Any]:
    assert message.failure
    own_trail = [*message.chain.trail, f"{full_name(message.app)}.{message.method}"]
    return {
        "id": f"{home.id}-{position}",
        "app": home.name,
        "endpoint": f"{message.app}.{message.method}",
        "code": message.failure.code,
        "trail": message.failure.details.get("trail", own_trail),
        "attempts": message.attempts,
        "caller": message.chain.caller,
        "args": Raw(message.args),
        "error": message.failure.as_json(),
    }
