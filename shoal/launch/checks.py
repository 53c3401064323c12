"""Mistakes that should show before the long wait for Ray."""

import errno
import os

from pydantic import ValidationError

from shoal.errors import ShoalError
from shoal.node import Node
from shoal.settings import Settings


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        raise ShoalError(
            "BAD_REQUEST", f"SHOAL_{str(first['loc'][0]).upper()}: {first['msg']}"
        ) from None


def check_ports(cluster: list[Node]) -> None:
    for node in cluster:
        try:
            node.listen().close()
        except (OSError, OverflowError) as error:
            if isinstance(error, OSError) and error.errno not in (errno.EADDRINUSE, errno.EACCES):
                message = f"can't listen on {node.host} ({error.strerror}): choose another --host"
                raise ShoalError("BAD_REQUEST", message) from None
            reason = os.strerror(error.errno or 0) if isinstance(error, OSError) else error
            message = f"port {node.port} can't be used ({reason}): choose another with --port"
            raise ShoalError("EXISTS", message) from None
