"""The environment in which Ray runs: behind a token, and calling nobody."""

import os
import secrets
import site
from pathlib import Path

from shoal.disk import make_folder
from shoal.sandbox import cache_folder

# Large messages pass through Ray's object store, and leave it at once.
OBJECT_STORE_BYTES = 512 * 1024 * 1024

FIXED = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # some heads report once, even with stats off
    # On any system, Ray then takes loopback unless it is given an address. Or it would find one
    # by connecting a socket to a public name server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",  # whoever reaches Ray's ports can run code
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_worker_niceness": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    # All output goes to shoal.log. Ray would leave five files for each process that it ever starts.
    "RAY_LOG_TO_STDERR": "1",
    "RAY_SERVE_LOG_TO_STDERR": "1",
    "RAY_COLOR_PREFIX": "0",
    "RAY_event_log_reporter_enabled": "0",
    "RAY_BACKEND_LOG_LEVEL": "error",  # it warns of each look-up that finds no actor
    "RAY_LOGGER_LEVEL": "error",
    # It would remember a hundred thousand of each.
    "RAY_maximum_gcs_destroyed_actor_cached_count": "1000",
    "RAY_maximum_gcs_dead_worker_cached_count": "1000",
    "RAY_report_worker_backlog_interval_ms": "30000",  # or each actor calls every second
    "RAY_task_events_report_interval_ms": "0",
    # Ray would kill replicas for memory that other programs on the machine use.
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_worker_maximum_startup_concurrency": "8",
    "RAY_max_pending_lease_requests_per_scheduling_category": "1",  # so that spares' tasks queue
    "RAY_preload_python_modules": "shoal.actors.replica",  # while workers wait to be used
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "0",  # it would open a proxy on port 8000
    "RAY_SERVE_COLLECT_AUTOSCALING_METRICS_ON_HANDLE": "0",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.25",
    "RAY_ROTATION_MAX_BYTES": str(16 * 1024 * 1024),
    "RAY_ROTATION_BACKUP_COUNT": "2",
    "OPENBLAS_NUM_THREADS": "1",
}

ON_A_HOST = {
    # Ray would end every process a minute after it has lost the head. This is 23 days, which is
    # about the most that fits in its counters of milliseconds.
    "RAY_gcs_rpc_server_reconnect_timeout_s": "2000000",
    # A connection fails once what it sent has gone unacknowledged for this long. Or calls to a
    # host that has vanished would hang, and TCP would be slow to notice that a cut has healed.
    "RAY_grpc_client_keepalive_timeout_ms": "10000",
    "RAY_num_workers_soft_limit": "8",  # or Ray would end the spares
    "GRPC_ENABLE_FORK_SUPPORT": "0",  # the runtime starts programs after it has asked the head
}


def new_token() -> dict[str, str]:
    return {"RAY_AUTH_TOKEN": secrets.token_hex(32)}


def ray_environment(home: Path, particular: dict[str, str]) -> dict[str, str]:
    """`home` stands in for the user's own, which shoal never writes to."""
    make_folder(home)
    # Without this file, Ray asks the metadata addresses of three clouds where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RAY_", "OTEL_")) and not name.lower().endswith("_proxy")
    }
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # every replica would compile shoal anew
    return {
        **inherited,
        **FIXED,
        **particular,
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "SHOAL_CACHE": str(cache_folder().absolute()),
    }
