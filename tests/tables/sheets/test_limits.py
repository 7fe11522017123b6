import gzip
import io
import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentlab.core.errors import UserError
from agentlab.tables.sheets import reading
from agentlab.tables.sheets.files import MAX_BYTES
from agentlab.tables.sheets.grid import MAX_COLUMNS, MAX_ROWS
from tests.tables.sheets.saving import saved

START = b"task,resolved\na,1\n"


def gzip_bomb():
    return gzip.compress(START) + gzip.compress(b"b,1\n" * 2**18) * 1000


def zip_bomb():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(MAX_BYTES + 1))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (gzip_bomb, "100 MB unpacked"),
        (zip_bomb, "100 MB unpacked"),
        (lambda: START + b"b,1\n" * MAX_ROWS, "500,000 rows"),
        (lambda: START + b"," * MAX_COLUMNS, "2,000 columns"),
        (lambda: pd.DataFrame({"task": "a", "pass": [True] * (MAX_ROWS + 1)}).to_parquet(), "500,000 rows"),
        (lambda: "task,total_runs,passed_runs\na,999999999,1\n", "500,000 rows"),
        (lambda: '{"task": "a", "pass": true}\n{"x": ' + "[" * 10**5, "row 2 is nested deeper"),
    ],
)
def test_a_file_past_a_limit_is_refused_by_that_limit(tmp_path, make, message):
    path = saved(tmp_path, make())
    assert reading.recognises(path)
    with pytest.raises(UserError, match=message):
        reading.read([path])


STARTS = [b"", b"task,arm,resolved,cost\n", b"task;a;b\n", b'{"task":', b"PAR1", b"PK\x03\x04", b"\x1f\x8b"]
PIECES = [
    b",",
    b";",
    b"\n",
    b'"',
    b"1",
    b"0.5",
    b"a",
    b"true",
    b"total",
    b"\xff",
    b"\0",
    b"{",
    b"}",
    b"1e999",
]


@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_bytes_give_trials_or_a_message(tmp_path_factory, start, pieces):
    path = saved(tmp_path_factory.getbasetemp(), start + b"".join(pieces), "any.csv")
    recognised = reading.recognises(path)
    try:
        trials, _ = reading.read([path])
    except UserError as error:
        assert "any.csv" in str(error)
    else:
        assert recognised or not start
        assert trials[["task", "arm", "attempt"]].notna().all(axis=None)
