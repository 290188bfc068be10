"""The program imports only what the chosen command needs."""

import os
import re

import pytest
import typer

from fencepost_cli.commands import COMMANDS, app_for
from fencepost_testing.harness.processes import PROGRAM
from tests.support import cli, run

SERVER = {
    *("fencepost_service", "fencepost_storage", "fencepost_consensus"),
    *("pysyncobj", "prometheus_client", "sqlite3", "uvloop"),
}


@pytest.mark.parametrize(
    ("command", "status"),
    [("get absent", 1), ("lock k -- true", 0), ("fact list", 0), ("status", 0)],
)
async def test_a_session_command_does_not_import_the_server(config, command, status):
    environment = os.environ | {"FENCEPOST_CONFIG": str(config), "PYTHONPROFILEIMPORTTIME": "1"}
    done = await run(*PROGRAM, *command.split(), env=environment, status=status)
    imported = set(re.findall(r"^import time:.*\| +(\w+)", done.err, re.MULTILINE))
    assert "fencepost" in imported and not imported & SERVER


def test_each_part_defines_the_commands_that_it_is_listed_with():
    for names in COMMANDS.values():
        assert tuple(typer.main.get_group(app_for([names[0]])).commands) == names


async def test_help_lists_every_command_and_a_typo_gets_a_suggestion():
    listed = (await cli("--help")).out.partition("Commands:")[2]
    assert re.findall(r"^  (\w+)", listed, re.MULTILINE) == [
        name for names in COMMANDS.values() for name in names
    ]
    assert "Did you mean 'serve'" in (await cli("serv", status=2)).err
