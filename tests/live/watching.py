import contextlib
import json

from tests.harness import ok


class Watcher:
    def __init__(self, blocks):
        self._blocks, self.index = blocks, 0

    def block(self):
        block = next(self._blocks)
        index = int(block["id"].partition(":")[0])
        assert index >= self.index and index == block.get("data", {"index": index})["index"]
        self.index, self.id = index, block["id"]
        return block

    def next(self):
        return self.block()["data"]["result"]

    def until(self, result):
        """All results up to this one."""
        seen = [self.next()]
        while seen[-1] != result:
            seen.append(self.next())
        return seen


@contextlib.contextmanager
def watch(app, method, args=None, **options):
    with app.stream("/watch", method=method, args=json.dumps(args or {}), **options) as blocks:
        yield Watcher(blocks)


def runs(app, printed):
    return sum(line["text"] == printed for line in ok(app.get("/logs"))["lines"])
