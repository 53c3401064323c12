"""Realistic work: the board and the store, and then many busy apps at once."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from bench.figures import Figure, flooded
from bench.load import CONNECTIONS, Caller, load, request, source, wrk
from bench.search import Prose
from tests.harness import eventually

EXAMPLES = Path(__file__).parents[1] / "examples"
ROUNDS = 3
SECONDS = 3
ISSUES = 2000
PRODUCTS = 200
CHECKOUTS = 2000
APPS = 20


def run(cluster):
    yield from _board(cluster)
    yield from _store(cluster)
    yield from _busy_apps(cluster)


def _floods(cluster, requests):
    wrk(requests, cluster.key, seconds=1)
    return [wrk(requests, cluster.key, seconds=SECONDS) for _ in range(ROUNDS)]


def _board(cluster):
    prose, rng = Prose(), random.Random(0)
    with cluster.deploy((EXAMPLES / "board/app.py").read_text()) as app:

        def new():
            return {"title": prose.passage()[:60], "body": prose.passage()}

        def ten():
            ids = [rng.randint(1, ISSUES) for _ in range(6)]
            return [
                *(request(app, "views", "get", id=id) for id in ids[:4]),
                request(app, "views", "list_issues", status="open"),
                request(app, "views", "list_comments", id=ids[4]),
                request(app, "views", "search", text=prose.word_of(prose.passage())),
                request(app, "intents", "comment", id=ids[5], text=prose.passage()),
                request(app, "intents", "assign", id=ids[0], assignee=rng.choice("abc")),
                request(app, "intents", "create", **new()),
            ]

        load(app, (("create", new()) for _ in range(ISSUES)))
        requests = [each for _ in range(500) for each in ten()]
        yield from flooded("The board: 60% reads, 10% searches", _floods(cluster, requests))


def _store(cluster):
    """Each customer looks at four products and buys two. The time ends with the last payment."""
    with ExitStack() as deployed:
        accounts, catalog, inventory, orders = (
            deployed.enter_context(cluster.deploy(path.read_text(), path.stem))
            for path in sorted(EXAMPLES.glob("store/*.py"))
        )
        skus, customers = ([str(n) for n in range(count)] for count in (PRODUCTS, CONNECTIONS))
        load(catalog, (("add_product", {"sku": s, "title": s, "cents": 1}) for s in skus))
        load(inventory, (("restock", {"sku": s, "count": 2 * CHECKOUTS}) for s in skus))
        load(accounts, (("deposit", {"customer": c, "cents": CHECKOUTS}) for c in customers))
        each = CHECKOUTS // CONNECTIONS

        def shop(customer):
            rng, shelf, till = random.Random(customer), Caller(catalog), Caller(orders)
            for number in range(each):
                for sku in (seen := rng.sample(skus, 4)):
                    shelf.view("product", sku=sku)
                order, items = f"{customer}-{number}", dict.fromkeys(seen[:2], 1)
                till.call("checkout", order=order, customer=customer, items=items)

        began = time.monotonic()
        with ThreadPoolExecutor(CONNECTIONS) as threads:
            list(threads.map(shop, customers))
        for c in customers:
            eventually(lambda c=c: accounts.view("get", customer=c)["paid_orders"] == each, 120)
        yield Figure(
            "The store: paid orders", [each * CONNECTIONS / (time.monotonic() - began)], "/s"
        )


def _busy_apps(cluster):
    apps = [cluster.deploy(source("counter")) for _ in range(APPS)]
    terms = [app.settled()["term"] for app in apps]
    floods = _floods(cluster, [request(app, "intents", "add") for app in apps])
    assert sum(app.view("read") for app in apps) >= sum(flood.answered for flood in floods)
    yield from flooded(f"Writes to {APPS} apps in turn", floods)
    yield Figure("  elections", [sum(app.settled()["term"] for app in apps) - sum(terms)], "")
