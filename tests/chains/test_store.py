"""examples/store."""

from contextlib import ExitStack
from pathlib import Path

from tests.harness import eventually, ok

STORE = Path(__file__).parents[2] / "examples" / "store"


def test_a_checkout_is_paid_or_gives_its_stock_back(light):
    with ExitStack() as deployed:
        accounts, catalog, inventory, orders = (
            deployed.enter_context(light.deploy(path.read_text(), path.stem, replicas=1))
            for path in sorted(STORE.glob("*.py"))
        )
        catalog.call("add_category", name="kitchen")
        catalog.call("add_product", sku="mug", title="A blue mug", cents=900, category="kitchen")
        inventory.call("restock", sku="mug", count=5)
        accounts.call("deposit", customer="c", cents=1000)

        def checkout(order, count):
            body = {"customer": "c", "items": {"mug": count}}
            ok(light.request("PUT", f"{orders.path}/routes/{order}", json=body))
            ended = ("paid", "failed")
            return eventually(
                lambda: (o := ok(orders.get(f"/routes/{order}")))["status"] in ended and o
            )

        assert checkout("1", 1)["status"] == "paid"
        assert "too little credit" in checkout("2", 2)["reason"]
        assert "too few" in checkout("3", 9)["reason"]
        eventually(lambda: inventory.view("available", sku="mug") == 4)
        eventually(lambda: accounts.view("get", customer="c") == {"cents": 100, "paid_orders": 1})
        assert (catalog.view("count"), list(catalog.view("search", text="blu"))) == (1, ["mug"])
