from dataclasses import asdict, replace
from types import SimpleNamespace

from segsweep.sweep import session as sessions
from segsweep.sweep.store.folder import Folder
from segsweep.sweep.store.status import Status
from segsweep.sweep.store.writer import Writer


def test_cheap_steps_of_one_stage_do_not_shorten_the_time_left_in_the_next(tmp_path, monkeypatch):
    clock, lines = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(sessions, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def work(costs, tick):
        for cost in costs:
            lines.append(session.status.progress)
            clock.now += cost
            yield cost, None

    monkeypatch.setattr(sessions.Session, "pool", SimpleNamespace(map=work))
    session = sessions.Session(Writer(Folder(tmp_path)), None, None, None, sessions.Observer())
    session.expect(110)
    session.gather([0.01] * 100, lambda *_: None, 100, "sampling features")
    session.gather([60] * 10, lambda *_: None, 10, "growing trees")
    assert lines[100:102] == [
        "100 of 110 cells; growing trees",
        "101 of 110 cells; growing trees, 9 min left in this stage",
    ]
    assert replace(session.status, state="finished").progress == "110 of 110 cells"


def test_a_sweep_goes_by_its_overall_pace():
    status = Status("running", total=900, done=300, computed=100, seconds=5)
    assert status.progress == "300 of 900 cells, 20 cells/s, 30 s left"


def test_a_status_of_an_earlier_or_later_version_is_read():
    assert Status.of({"state": "finished", "done": 3}) == Status("finished", done=3)
    assert Status.of(asdict(Status(done=3)) | {"novelty": 1}) == Status(done=3)
