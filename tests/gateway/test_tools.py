from agentlab.core.run_folder import TrialFolder
from agentlab.edits.toolbox import Toolbox
from agentlab.edits.workspace import Folder
from agentlab.gateway.tools import ToolEndpoint


def test_only_the_edit_that_breaks_a_file_is_recorded_as_breaking_it(tmp_path):
    for name in ("a.py", "a.txt"):
        (tmp_path / name).write_text("x = 1\n")
    folder = TrialFolder(tmp_path / "run", "arm", "task", 1)
    folder.begin()
    tools = ToolEndpoint(Toolbox(["replace_exact"]), Folder(tmp_path), folder)
    for file, old, new in [("a.py", "1", "2"), ("a.py", "2", "(3"), ("a.py", "3", "4"), ("a.txt", "1", "(")]:
        assert tools.call("c", "replace_exact", {"file": file, "old": old, "new": new}).ok
    assert [record.files[0].broke_syntax for record in folder.edits()] == [False, True, False, None]
