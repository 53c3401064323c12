"""Every limit, with its reason. Each is read from `SHOAL_<NAME>`, the same for a whole cluster."""

from types import SimpleNamespace
from typing import cast

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from shoal.trust.origins import Origins

KIB = 1024
MIB = 1024 * KIB


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SHOAL_", frozen=True)

    # Sizes. An entry goes to every replica in one message, so it must not hold up heartbeats.
    max_args_bytes: PositiveInt = 512 * KIB
    max_nesting: PositiveInt = 64
    max_entry_bytes: PositiveInt = MIB
    max_view_bytes: PositiveInt = 8 * MIB
    max_bundle_bytes: PositiveInt = 32 * MIB
    max_batch_calls: PositiveInt = 1000
    max_batch_bytes: PositiveInt = 8 * MIB
    max_batch_answer_bytes: PositiveInt = 32 * MIB

    # The sandbox. An app has one writer, so a long run keeps every other call waiting.
    run_seconds: PositiveFloat = 2
    run_memory_bytes: PositiveInt = 256 * MIB

    # Waiting. A request outlasts one election, and half a queue, which is one caller's
    # share of it, holds about a second of work.
    request_seconds: PositiveFloat = 5
    catch_up_seconds: PositiveFloat = 2
    max_waiting_calls: PositiveInt = 32_768
    max_waiting_bytes: PositiveInt = 128 * MIB

    # What a replica remembers.
    idempotency_seconds: PositiveFloat = 24 * 3600
    idempotency_keys: PositiveInt = 1_000_000
    ticket_seconds: PositiveFloat = 3600  # far longer than any client retries
    event_ring: PositiveInt = 10_000
    touched_ring: PositiveInt = 4096
    # A replica that is further behind than these gets a snapshot.
    log_entries: PositiveInt = 20_000
    log_bytes: PositiveInt = 64 * MIB
    # The log is kept whole while a snapshot travels. Past this it is cut, and that begins again.
    max_log_bytes: PositiveInt = 256 * MIB

    # Blobs. The app's other calls wait while a run's puts are logged, so those are smaller.
    max_blob_bytes: PositiveInt = 47 * MIB
    max_put_bytes: PositiveInt = 16 * MIB
    upload_seconds: PositiveFloat = 24 * 3600  # for an upload to end, and then to be kept
    blob_linger_seconds: PositiveFloat = 60  # for those who were reading a blob when it went

    # Calls between apps.
    trail_depth: PositiveInt = 32
    trail_repeats: NonNegativeInt = 3  # the visit that is refused; 0 refuses none
    message_seconds: PositiveFloat = 60  # for a task, a receiver or a scheduled run
    retry_seconds: list[NonNegativeFloat] = [1, 10, 30, 90]  # and then the message is parked
    max_outbox: PositiveInt = 1_000_000  # messages that one app has waiting, delayed or parked
    max_published_bytes: PositiveInt = 16 * MIB  # what one run's events add to its outbox
    max_request_runs: PositiveInt = 4096  # in flight for one request, however they fan out
    # Each attempt replays all the answers before it, so the cost is the square of these.
    max_awaits: PositiveInt = 256
    max_asks: PositiveInt = 2048
    max_answers_bytes: PositiveInt = 16 * MIB
    fetch_seconds: PositiveFloat = 30
    max_fetch_bytes: PositiveInt = 4 * MIB

    # The gateway. Each stream holds a socket and a send buffer.
    max_event_streams: PositiveInt = 4096
    gate_grace_seconds: PositiveFloat = 300
    rp_id: str = "localhost"  # the domain to which passkeys belong
    cors_origins: Origins = []
    deploy_seconds: PositiveFloat = 30
    upgrade_seconds: PositiveFloat = 600  # with its migration, during which calls wait
    backup_seconds: PositiveFloat = 60  # a download that stands still holds a copy on disk
    max_metadata_bytes: PositiveInt = 16 * KIB

    # Many apps. An awake one has a process of about 100 MiB for each replica.
    max_apps: PositiveInt = 4096
    idle_seconds: PositiveFloat = 300
    # Past either of these, apps sleep sooner, the longest idle first.
    max_awake_apps: PositiveInt = 24
    spare_memory_percent: NonNegativeFloat = 15
    max_actors_met: PositiveInt = 40_000  # by one process, for each of which Ray keeps 6 KB

    # Nodes. One that reboots comes back before its replicas are copied elsewhere.
    replace_seconds: PositiveFloat = 600
    spread_seconds: PositiveFloat = 60  # how long a leader stays, at least, before it must yield

    # Users and secrets. Each gateway keeps a copy of an app's revocations.
    max_revocations: PositiveInt = 65_536  # subjects; past it, the oldest tokens end early
    max_secrets: PositiveInt = 64
    max_secret_bytes: PositiveInt = 16 * KIB

    # Live views. A gateway holds each one's last result, and a slow reader one more.
    max_watched_bytes: PositiveInt = MIB
    watch_refresh_seconds: PositiveFloat = 1  # for a view that can change with no write

    # Presence. A page that announces every few seconds stays listed.
    presence_seconds: PositiveFloat = 7
    max_presence_bytes: PositiveInt = 4 * KIB
    max_present: PositiveInt = 512

    def plain(self) -> "Settings":
        """The same values in an object that unpickles without pydantic, which is slow to load."""
        return cast(Settings, SimpleNamespace(**self.model_dump()))
