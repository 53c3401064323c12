"""Starting and stopping clusters: `shoal up` on one machine, and `shoal start` on several hosts.

Either way a supervisor, outside Ray, runs the runtime, and starts it again when it ends. The
runtime starts a Ray node, and shoal's actors on it.
"""

from shoal.launch.listening import Listening
from shoal.launch.supervisor import up

__all__ = ["Listening", "up"]
