import json
import os
import subprocess
import sys

from tests.harness import ok


def test_accounts_keys_organizations_and_members_are_managed_from_the_command_line(light, team):
    def shoal(*words, key=None):
        found = {"SHOAL_URL": light.url, "SHOAL_KEY": key} if key else {"SHOAL_DATA": light.data}
        command = [sys.executable, "-m", "shoal", *words]
        return subprocess.check_output(command, env={**os.environ, **found}, text=True)

    first = shoal("account", "create", "typist").split()[-1]
    made = json.loads(shoal("key", "create", "--json", key=first))
    assert shoal("account", "show", key=made["key"]) == "typist\n"
    shoal("key", "revoke", made["id"], key=first)
    assert made["id"] not in shoal("key", "list", key=first)

    shoal("org", "create", "pool", key=first)
    shoal("org", "add", "pool", team.outsider.name, "--role", "admin", key=first)
    assert shoal("org", "list", key=team.outsider.key) == "pool  admin\n"
    shoal("org", "remove", "pool", team.outsider.name, key=first)
    assert shoal("org", "show", "pool", key=first) == "typist  owner\n"

    shoal("member", "add", team.app.name, "typist", key=team.owner.key)
    assert ok(team.app.viewed("who", key=first))["result"] == ["typist", None]
    assert shoal("member", "list", team.app.name, key=team.owner.key) == "typist\n"
    shoal("member", "remove", team.app.name, "typist", key=team.owner.key)
    assert team.app.viewed("who", key=first).status_code == 404
