"""Checks of cluster.yaml that start nothing."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

FILE = Path(__file__).parents[1] / "cluster.yaml"


@pytest.fixture
def config():
    return prepare_config(yaml.safe_load(FILE.read_text()))


@pytest.fixture
def commands(config):
    """All that Ray would run, its own defaults included."""
    found = [command for key in config if key.endswith("_commands") for command in config[key]]
    assert found
    return found


def test_ray_accepts_the_file(config):
    validate_config(config)


def test_every_command_parses_as_shell(commands):
    for command in commands:
        subprocess.run(["bash", "-n", "-c", f"({command})"], check=True)  # Ray adds the brackets


def test_no_command_starts_or_stops_ray(commands):
    assert not [command for command in commands if re.search(r"\bray (start|stop)\b", command)]
