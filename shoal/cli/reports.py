"""The cluster's answers, laid out for people."""

from collections.abc import Sequence
from datetime import datetime

from shoal.cli import output
from shoal.client.wire import Event, Json

MAX_SKEW_S = 2


def event(event: Event) -> None:
    data = "" if event["data"] is None else f"  {output.readable(event['data'])}"
    output.line(f"{event['index']}:{event['seq']}  {output.one_line(event['kind'])}{data}")


def apps(records: list[Json]) -> None:
    if not records:
        output.line("No apps yet. Deploy one with: shoal deploy PATH")
        return
    output.table(
        ["APP", "OWNER", "ACCESS", "REPLICAS", "BUNDLE"],
        (
            [
                app["name"],
                app["owner"],
                app["access"],
                " ".join(app["replicas"]),
                app["bundle"][:12],
            ]
            for app in records
        ),
    )


def methods(methods: list[Json]) -> None:
    def parameters(schema: Json) -> str:
        required = schema.get("required", [])
        names = schema.get("properties", {})
        return " ".join(name if name in required else f"[{name}]" for name in names)

    output.table(
        ["METHOD", "KIND", "ARGS", ""],
        (
            [each["name"], each["kind"], parameters(each["args"]), each["doc"].partition("\n")[0]]
            for each in methods
        ),
    )


def status(status: Json) -> None:
    output.table(
        ["NODE", "URL", "STATE", "REPLICAS", "PID"],
        ([n["node"], n["url"], _state(n), n["replicas"], n["pid"]] for n in status["nodes"]),
    )
    clocks = sorted((n["clockAhead"], n["node"]) for n in status["nodes"] if n["alive"])
    if clocks and (skew_s := clocks[-1][0] - clocks[0][0]) > MAX_SKEW_S:
        late, early = clocks[0][1], clocks[-1][1]
        output.line(f"The clock of {early} is {skew_s:,.0f} s ahead of that of {late}: set them.")
    pid = status["coordinator"]["pid"]
    output.line(f"\nThe coordinator is {f'up, with pid {pid}' if pid else 'down'}.\n")
    awake = [app for app in status["apps"] if not app["asleep"]]
    groups = [{"app": "(directory)", **status["directory"]}, *awake]
    replicas = [{**group, **replica} for group in groups for replica in group["replicas"]]
    fields = ["app", "node", "role", "term", "commitIndex", "appliedIndex", "pid"]
    output.table(
        ["APP", "NODE", "ROLE", "TERM", "COMMITTED", "APPLIED", "PID"],
        ([replica[field] for field in fields] for replica in replicas),
    )
    if asleep := [app["app"] for app in status["apps"] if app["asleep"]]:
        output.line(f"Asleep: {' '.join(asleep)}")
    for app in status["apps"]:
        if not app["settled"]:
            output.line(f"{app['app']} has a replica that is being moved or refilled.")
    for group in groups:
        if group["leader"] is None:
            output.line(f"{group['app']} has no leader.")
    for replica in replicas:
        if replica["problem"]:
            output.line(f"{replica['app']} on {replica['node']}: {replica['problem']}")


def _state(node: Json) -> str:
    marks = [mark for mark in ("drained", "lost") if node[mark]]
    return ", ".join(["up" if node["alive"] else "down", *marks])


def logs(lines: list[Json]) -> None:
    for line in lines:
        time = datetime.fromtimestamp(line["time"])
        for text in line["text"].removesuffix("\n").split("\n"):
            output.line(f"{time:%Y-%m-%d %H:%M:%S}  {line['node']}  {line['method']}  {text}")


def deployed(record: Json, known: Sequence[str] = ()) -> None:
    if "changed" not in record:
        output.line(f"Deployed {record['name']} on {', '.join(record['replicas'])}.")
    elif record["changed"]:
        output.line(f"Upgraded {record['name']} at entry {record['lastUpgrade']['index']}.")
    else:
        output.line(f"{record['name']} runs this code already.")
    warnings(record, known)


def warnings(record: Json, known: Sequence[str] = ()) -> None:
    for warning in record.get("warnings", []):
        if warning not in known:
            output.line(f"Warning: {output.one_line(warning)}")
