"""Running the command line inside the test process, which saves importing PyTorch each time."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from unittest.mock import patch

from nownext.cli import main

NETWORK_ALONE = "--no-trends", "--no-habits", "--no-attributes"
LEAVE_ONE_OUT = "--split", "leave-one-out"


@dataclass
class Result:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


def attempt(*arguments):
    """Without --journal, a command gets a journal of its own, so that none refills the store of another test."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        TemporaryDirectory() as journal,
        patch.dict(os.environ, NOWNEXT_JOURNAL=journal, NOWNEXT_JOURNAL_SPOOL=journal),
        patch.object(sys, "argv", ["nownext", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    return Result(status, out.getvalue(), err.getvalue())


def nownext(*arguments):
    result = attempt(*arguments)
    assert result.status == 0, result.err
    return result


def refusal(*arguments):
    """The one message of a command that must fail as a user's mistake."""
    result = attempt(*arguments)
    assert result.status == 2, result.err
    assert result.err.count("Error: ") == 1
    assert not result.out
    return result.err.partition("Error: ")[2]
