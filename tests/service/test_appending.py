"""A worker's writes to the journal, while the disk hangs."""

import asyncio
import errno
import json
import os
import threading

import pytest

from nownext_service import limits
from nownext_service.journal.errors import JournalError, JournalStalledError
from nownext_service.journal.segments import Writer, segments_in
from nownext_service.journal.tables import EVENTS, LISTS
from nownext_service.worker.appending import Appender


@pytest.mark.anyio
async def test_a_write_that_hangs_is_refused_in_time_and_made_later(tmp_path, monkeypatch):
    answers = threading.Event()
    write = os.write

    def hanging_write(descriptor, content):
        if threading.current_thread() is not threading.main_thread():
            answers.wait(60)
        return write(descriptor, content)

    def rows(table):
        return [json.loads(line) for file in segments_in(tmp_path, table) for line in file.read_bytes().splitlines()]

    monkeypatch.setattr(os, "write", hanging_write)
    monkeypatch.setattr(limits, "JOURNAL_SECONDS", 0.01)
    monkeypatch.setattr(limits, "WAITING_LIST_BYTES", 20)
    states = asyncio.Queue()
    lost = []
    appender = Appender(states.put_nowait, lost.append)
    appender.move_to(tmp_path)
    for number in range(2):
        appender.add(EVENTS, [{"n": number}])
        with pytest.raises(JournalStalledError):
            await appender.flush()
    with pytest.raises(JournalStalledError):
        appender.require_working()
    for number in range(5):
        appender.add_lists([{"n": number}])
    assert (states.get_nowait().problem, sum(lost)) == ("stalled", 2)

    monkeypatch.setattr(limits, "JOURNAL_SECONDS", 60)
    answers.set()
    assert await states.get() is None
    await appender.flush(closing=[EVENTS, LISTS])
    assert rows(EVENTS) == [{"n": 0}, {"n": 1}]
    assert rows(LISTS) == [{"n": 0}, {"n": 1}, {"n": 2}]


@pytest.mark.anyio
@pytest.mark.parametrize("error", [OSError(errno.ESTALE, "Stale file handle"), NotImplementedError("no flock")])
async def test_writing_goes_on_after_a_segment_could_not_be_closed(tmp_path, monkeypatch, error):
    def failing_close(writer, table):
        raise error

    appender = Appender(lambda _: None, lambda _: None)
    appender.move_to(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "close", failing_close)
        with pytest.raises(JournalError):
            await appender.flush(closing=[EVENTS])
    appender.add(EVENTS, [{"n": 0}])
    await appender.flush(closing=[EVENTS])
    assert [json.loads(file.read_bytes()) for file in segments_in(tmp_path, EVENTS)] == [{"n": 0}]
