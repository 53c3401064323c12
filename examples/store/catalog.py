"""What the store sells, in a tree of categories."""

from dataclasses import dataclass

from shoal.sdk import App, AppError, Context

app = App()


@dataclass
class Product:
    title: str
    cents: int
    category: str = ""


@dataclass
class Category:
    parent: str


products = app.collection("products", Product, search=["title"], index=["category"])
categories = app.collection("categories", Category, index=["parent"])


@app.transition
def add_category(ctx: Context, name: str, parent: str = "") -> None:
    # A new category below an old one can never make a circle, which `count` relies on.
    if not name or name in categories:
        raise AppError("EXISTS", f"there is a category {name!r}")
    if parent and parent not in categories:
        raise AppError("NOT_FOUND", f"there is no category {parent!r}", status=404)
    categories[name] = Category(parent)


@app.transition
def add_product(ctx: Context, sku: str, title: str, cents: int, category: str = "") -> Product:
    if cents < 0:
        raise AppError("BAD_PRICE", "a price can't be negative")
    products[sku] = Product(title, cents, category)
    return products[sku]


@app.observation
def product(ctx: Context, sku: str) -> Product:
    if sku not in products:
        raise AppError("NOT_FOUND", f"there is no product {sku!r}", status=404)
    return products[sku]


@app.observation
def search(ctx: Context, text: str) -> dict[str, Product]:
    return {hit.key: hit.value for hit in products.search(text, partial=True)}


@app.observation(unchained=True)
async def count(ctx: Context, category: str = "") -> int:
    """The products in a category and below it. It calls itself on purpose, so it is unchained."""
    below = [ctx.call(".count", {"category": name}) for name, _ in categories.find(parent=category)]
    counts: list[int] = await ctx.gather(*below)
    return sum(counts) + len(list(products.find(category=category)))


app.route("GET", "/products", search)
app.route("GET", "/products/{sku}", product)
app.route("PUT", "/products/{sku}", add_product)
