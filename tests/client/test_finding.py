import json
import subprocess
import sys

import pytest

import shoal
from shoal import ShoalError
from shoal.client.credentials import find


def folder_for(path, port):
    path.mkdir(parents=True)
    url = f"http://127.0.0.1:{port}"
    content = {"url": url, "nodes": [url], "account": "a", "key": f"key{port}", "opsKey": "ops"}
    (path / "credentials.json").write_text(json.dumps(content), "utf-8-sig")
    return path


def found(url=None, key=None, data=None):
    credentials = find(url, key, None, data)
    return int(credentials.url.rpartition(":")[2]), credentials.key


def test_each_way_to_name_a_cluster_overrides_the_one_before(tmp_path, monkeypatch):
    folder_for(tmp_path / ".shoal", 1)
    (tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a" / "b")
    assert found() == (1, "key1")
    monkeypatch.setenv("SHOAL_DATA", str(folder_for(tmp_path / "named", 2)))
    assert found() == (2, "key2")
    monkeypatch.setenv("SHOAL_KEY", "mine\n")
    assert found() == (2, "mine")
    monkeypatch.setenv("SHOAL_URL", "http://127.0.0.1:3/")
    assert found() == (3, "mine")
    assert found(data=folder_for(tmp_path / "given", 4)) == (4, "key4")
    assert found("http://127.0.0.1:5", "given") == (5, "given")


def test_one_clusters_key_is_not_sent_to_another(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_DATA", str(folder_for(tmp_path / "data", 1)))
    assert found("http://127.0.0.1:2") == (2, None)
    monkeypatch.setenv("SHOAL_URL", "http://127.0.0.1:3")
    monkeypatch.setenv("SHOAL_KEY", "key3")
    assert found("http://127.0.0.1:2") == (2, None)


def test_missing_or_damaged_credentials_name_the_way_out(tmp_path):
    with pytest.raises(ShoalError, match="start one with `shoal up`"):
        shoal.connect(data=tmp_path)
    (tmp_path / "credentials.json").write_text("{")
    with pytest.raises(ShoalError, match=r"can't read .*credentials\.json"):
        shoal.connect(data=tmp_path)


@pytest.mark.parametrize("url", ["localhost:8400", "http://", "http://127.0.0.1:99999", ""])
def test_a_bad_url_is_refused(url):
    with pytest.raises(ShoalError, match="is not a URL"):
        shoal.connect(url, "key")


def test_proxy_variables_are_ignored_for_loopback(light, proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    with shoal.connect(light.url, light.key) as client:
        assert client.account() == light.account
    assert not proxy.requests


def test_importing_shoal_loads_no_client():
    script = "import sys, shoal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"httpx", "asyncio"} & set(loaded)
