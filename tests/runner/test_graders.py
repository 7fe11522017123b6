"""The pool that grades trials and steps, and checks tasks."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from agentlab.runner.grading import in_sandboxes
from agentlab.sandbox import SANDBOXES


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [({"remove_images": True}, ["0", "1", "removed b", "2", "removed a"]), (None, ["0", "1", "2"])],
)
def test_an_image_is_removed_once_its_last_task_is_done_and_only_if_asked(dataset, expected):
    events = []
    images = SimpleNamespace(memory_gb=lambda: 16, release=lambda name: events.append(f"removed {name}"))

    def piece(number, image):
        task = SimpleNamespace(start=SimpleNamespace(image=image))
        return task, lambda _: events.append(str(number)) or number

    work, kind = [piece(*pair) for pair in enumerate("aba")], replace(SANDBOXES["local"], images=images)
    assert in_sandboxes(work, kind, {"dataset": dataset}, jobs=1) == [0, 1, 2]
    assert events == expected
