"""`shoal up`: a whole cluster on one machine."""

from shoal.launch.listening import Listening
from shoal.launch.supervisor import up

__all__ = ["Listening", "up"]
