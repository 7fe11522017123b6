from agentlab.core import progress


def test_only_long_work_shows_progress_and_no_item_is_lost(capfd, monkeypatch):
    assert list(progress.shown_if_long("Reading", "abcd")) == list("abcd")
    assert capfd.readouterr().err == ""
    items = progress.shown_if_long("Reading", "abcd")
    first = next(items)
    monkeypatch.setattr(progress, "PATIENCE_S", 0)
    assert [first, *items] == list("abcd")
    assert "[3/3] Reading" in capfd.readouterr().err
