import difflib
import random

from agentlab.core.diffs import whole_hunks
from agentlab.core.transcript import unified_diff


def diff_of(old, new):
    return unified_diff("a.py", "\n".join(old).encode(), "\n".join(new).encode())


def test_a_change_deep_in_a_file_has_its_own_line_numbers_and_context():
    old = [f"line {number}" for number in range(500)]
    for at in (0, 2, 3, 4, 250, 496, 499):
        new = [*old[:at], "one", "two", *old[at + 1 :]]
        assert diff_of(old, new) == "\n".join(difflib.unified_diff(old, new, "a/a.py", "b/a.py", lineterm=""))
    assert diff_of(old, old) == ""


def test_a_diff_turns_the_old_lines_into_the_new_even_where_lines_repeat():
    chance = random.Random(0)
    for _ in range(2000):
        old = chance.choices("ab", k=chance.randrange(25))
        new = list(old)
        for _ in range(chance.randrange(3)):
            at = chance.randint(0, len(new))
            new[at : at + chance.randrange(3)] = chance.choices("abc", k=chance.randrange(3))
        patched = list(old)
        for hunk in reversed(whole_hunks(diff_of(old, new))):
            place = slice(hunk.start, hunk.start + len(hunk.old))
            assert patched[place] == hunk.old
            patched[place] = hunk.new
        assert patched == new
