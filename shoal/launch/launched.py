"""The hosts of a cluster file, as the head sees them during `ray up`.

`ray up` sets up the head only, and leaves the workers to an autoscaler, which shoal doesn't run.
So the head sets them up itself, with the same parts of Ray, and reports what goes wrong.
"""

import tempfile
import uuid
from pathlib import Path
from typing import Any

import yaml
from ray.autoscaler import tags
from ray.autoscaler._private import updater
from ray.autoscaler._private.cli_logger import cli_logger
from ray.autoscaler._private.local.node_provider import (
    LocalNodeProvider,
    record_local_head_state_if_needed,
)
from ray.autoscaler._private.providers import _get_node_provider
from ray.autoscaler._private.util import hash_launch_conf

from shoal.errors import ShoalError
from shoal.launch import host
from shoal.launch.plan import Plan
from shoal.trust.tls import is_loopback

HEAD_PORT = 6379
# Ray would wait a quarter of an hour for a host to answer, as a cloud's may need some minutes.
SSH_S = 30


class Launched:
    guest = False

    def __init__(self, file: Path) -> None:
        cli_logger.configure(log_style="pretty", verbosity=0)
        self._config = config = yaml.safe_load(file.read_text())
        self._provider: Any = _get_node_provider(config["provider"], config["cluster_name"])
        if isinstance(self._provider, LocalNodeProvider):
            record_local_head_state_if_needed(self._provider)
            vars(updater)["AUTOSCALER_NODE_START_WAIT_S"] = SSH_S
        (head,) = self._running({tags.TAG_RAY_NODE_KIND: tags.NODE_KIND_HEAD})
        self._workers = {self._provider.internal_ip(id): id for id in self._acquire_workers()}
        self.addresses: list[str] = [self._provider.internal_ip(head), *self._workers]
        self.head = f"{self.addresses[0]}:{HEAD_PORT}"
        if self._workers and any(map(is_loopback, self.addresses)):
            raise ShoalError(
                "BAD_REQUEST",
                f"the hosts' names lead to {', '.join(self.addresses)} here: in the cluster file, "
                "give the addresses at which they reach each other",
            )

    def hand_out(self, plans: list[Plan]) -> None:
        own, *others = plans
        host.take(own)
        with tempfile.TemporaryDirectory() as folder:
            updates = {p.address: self._update(p, Path(folder) / p.address) for p in others}
            for update in updates.values():
                update.join()
        if failed := [address for address, update in updates.items() if update.exitcode]:
            raise ShoalError(
                "UNAVAILABLE",
                f"{' and '.join(failed)} could not be set up (see above): mend that, or take it "
                "out of the cluster file, and run `ray up` again",
            )

    def _running(self, wanted: dict[str, str]) -> list[str]:
        return list(self._provider.non_terminated_nodes(wanted))

    def _acquire_workers(self) -> list[str]:
        """The `local` provider only notes that its hosts are taken. A cloud's creates them."""
        config, worker = self._config, {tags.TAG_RAY_NODE_KIND: tags.NODE_KIND_WORKER}
        for name, kind in config["available_node_types"].items():
            marks = worker | {tags.TAG_RAY_USER_NODE_TYPE: name}
            if (missing := kind.get("min_workers", 0) - len(self._running(marks))) > 0:
                marks[tags.TAG_RAY_NODE_NAME] = f"ray-{config['cluster_name']}-worker"
                marks[tags.TAG_RAY_NODE_STATUS] = tags.STATUS_UNINITIALIZED
                marks[tags.TAG_RAY_LAUNCH_CONFIG] = hash_launch_conf(
                    kind["node_config"], config["auth"]
                )
                self._provider.create_node(kind["node_config"], marks, missing)
        listed = config["provider"].get("worker_ips", [])  # --url goes by their order
        return sorted(self._running(worker), key=lambda id: id in listed and listed.index(id))

    def _update(self, plan: Plan, draft: Path) -> Any:
        """The plan goes as a file, since a command line would show its token."""
        config, delivered = self._config, plan.folder / "plan.next"
        plan.write(draft)
        update = updater.NodeUpdaterThread(
            node_id=self._workers[plan.address],
            provider_config=config["provider"],
            provider=self._provider,
            auth_config=config["auth"],
            cluster_name=config["cluster_name"],
            file_mounts=config["file_mounts"] | {str(delivered): str(draft)},
            initialization_commands=config["initialization_commands"],
            setup_commands=config["worker_setup_commands"],
            ray_start_commands=[host.command("take", delivered)],
            runtime_hash=uuid.uuid4().hex,  # or a host that was wiped would pass for up to date
            file_mounts_contents_hash=None,
            is_head_node=False,
            rsync_options={name: config.get(name) for name in ("rsync_exclude", "rsync_filter")},
            use_internal_ip=True,
        )
        update.start()
        return update
