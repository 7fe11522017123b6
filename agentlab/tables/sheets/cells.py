"""Read a cell as a heading, text, a verdict, a number or a date, and refuse one that could be read two ways."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from dateutil import parser

from agentlab.tables.schema import COLUMNS

_TIMES = ("wall", "wall_time", "duration", "elapsed", "elapsed_time", "time", "runtime", "latency")


def _timed(units: str) -> str:
    return " ".join(f"{name}_{unit}" for name in _TIMES for unit in units.split())


# Where a table has several names for one field, the first listed wins and the others stay as extra columns.
_ALIASES = {name: name for name in COLUMNS["trials"]} | {
    "task": "task task_id task_name instance_id instance problem problem_id sample_id case case_id id name",
    "arm": "arm arm_name treatment variant condition config configuration",
    "attempt": "attempt wave repetition repeat rep epoch replicate attempt_number",
    "resolved": "resolved is_resolved solved passed pass success correct verdict outcome result pass_fail",
    "score": "score reward rewards_reward final_reward",
    "status": "status state",
    "infra_error": "infra_error infrastructure_error",
    "timed_out": "timed_out",
    "runs": "total_runs runs n_runs num_runs",
    "passes": "passed_runs passes n_passed num_passed successes n_pass n_passes num_passes pass_count passed_count "
    "n_success n_successes num_successes success_count n_correct num_correct n_resolved num_resolved resolved_count "
    "n_solved num_solved solved_count passed_trials successful_runs successful_trials",
    "agent": "agent agent_name",
    "model": "model model_name model_id model_name_or_path",
    "language": "language lang",
    "repo": "repo repository",
    "started_at": "started_at start_time",
    "steps": "steps turns num_turns",
    "tool_calls": "tool_calls_total tool_calls",
    "input_tokens": "input_tokens uncached_input_tokens tokens_in tokens_input",
    "prompt_tokens": "prompt_tokens",
    "cache_read_tokens": "cache_read_tokens cache_read_input_tokens tokens_cache_read cache_read",
    "cached_tokens": "cached_input_tokens cached_tokens",
    "cache_write_tokens": "cache_write_tokens cache_creation_input_tokens tokens_cache_write cache_write",
    "reasoning_tokens": "reasoning_tokens tokens_reasoning",
    "output_tokens": "output_tokens completion_tokens tokens_out tokens_output",
    "total_tokens": "total_tokens tokens_total tokens",
    "cost_usd": "cost_usd total_cost_usd cost total_cost",
    "wall_s": _timed("s sec secs seconds") + " seconds",
    "wall_ms": _timed("ms millis milliseconds"),
    "wall_min": _timed("min mins minutes") + " minutes",
    "wall_unitless": " ".join(_TIMES[:4]),
    "file": "file log log_file log_path trajectory trajectory_file file_name filename path",
}
_FIELDS = {
    alias.replace("_", ""): (field, rank)
    for field, aliases in _ALIASES.items()
    for rank, alias in enumerate(aliases.split())
}
_CURRENCIES = str.maketrans({"€": " eur", "£": " gbp", "¥": " yen", "₹": " inr", "₩": " krw", "¢": " cents"})

_YES = "true t yes y pass passed resolved solved success succeeded successful correct ok ✓ ✔ ✅ wahr vrai ja"
_NO = "false f no n fail failed failure unresolved unsolved incorrect not_resolved ✗ ✘ ❌ falsch faux nein"
_FLAGS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_NOTHING = "- -- \u2013 \u2014 na n/a #n/a <na> nan nat null none \\n"
_BLANKS = {"", *_NOTHING.split()}

_DOLLARS = re.compile(r"US\$|\$|USD", re.IGNORECASE)
OTHER_CURRENCY = re.compile(r"[€£¥₹₩]|\b(EUR|GBP|JPY|CNY|CHF|INR|CAD|AUD)\b|\b(A|C|CA|AU|R)\$")
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0}\s'\u2019]\d{{2,3}})*[{0}\s'\u2019]\d{{3}}"
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:{_GROUPED.format(other)}|\d+|(?=[{mark}]\d))(?:[{mark}]\d*)?(?:[eE][+-]?\d{{1,3}})?"
    )
    for mark, other in ((".", ","), (",", "."))
}

# Where the list separator is a semicolon, a spreadsheet starts a new cell after one, even within quotes.
# Apostrophes that are already there gain one more, so that unescaping is exact.
_SIGN = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"
_PLACES = (("^", rf"'*(?:\s|{_SIGN})"), ("(?<=;)", rf"['\"\s]*{_SIGN}"))
_RISKY = re.compile("|".join(f"{place}(?={start})" for place, start in _PLACES))
_ESCAPED = re.compile("|".join(f"{place}'(?={start})" for place, start in _PLACES))


def text(cell: Any) -> str:
    if isinstance(cell, str):
        plain = cell if cell.isascii() else cell.encode(errors="replace").decode().replace("\u200b", "")
        plain = plain.strip().lstrip("\ufeff")
        # ="007" is how people stop a spreadsheet from turning an id into a number.
        return plain[2:-1] if plain.startswith('="') and plain.endswith('"') else plain
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # spreadsheets hold the id 17 as 17.0
    return json.dumps(cell, default=str) if isinstance(cell, dict | list) else str(cell)


def snake(name: str) -> str:
    """Both "Duration (ms)" and "durationMs" give duration_ms. A currency other than dollars stays."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).translate(_CURRENCIES)
    return "_".join(re.findall(r"[^\W_]+", spaced.lower()))


@lru_cache(maxsize=4096)
def ranked_field(heading: str) -> tuple[str, int]:
    """The field that a heading names, or "", and its place among that field's names."""
    return _FIELDS.get(snake(heading[:80]).replace("_", ""), ("", 0))


def field_of(heading: str) -> str:
    return ranked_field(heading)[0]


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def word(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", cell).strip().lower()).rstrip(".\ufe0f")


@lru_cache(maxsize=4096)
def flag(cell: str) -> bool | None:
    """None if the cell is neither a yes nor a no."""
    number = re.fullmatch(r"\+?([01])([.,]0+)?(e\+?0+)?", spelled := word(cell))
    return number[1] == "1" if number else _FLAGS.get(spelled)


def number(cell: Any, marks: set[str], *, whole: bool, trust_points: bool) -> float | None:
    """Raises ValueError with the cause. `marks` are the decimal marks that the cell's neighbours prove."""
    if (spelled := text(cell)).isdecimal() and len(spelled) < 16:
        return int(spelled)
    if is_blank(spelled):
        return None
    if not (found := readings(cell)):
        raise ValueError("is not a number. Correct it, or leave the cell empty")
    small, value = min(found.values(), key=abs), max(found.values(), key=abs)
    marks = marks or ({"."} if trust_points and "." in spelled else set())
    if small != value and len(marks) == 1:
        value = found[min(marks)]
    elif small != value and not whole:
        raise ValueError(f"could be {small:g} or {value:g}. Write it as {small:.4f} or as {value:g}")
    if not math.isfinite(value) or abs(value) >= 2**53:
        raise ValueError("is too large. Correct it, or leave the cell empty")
    if whole and not value.is_integer():
        raise ValueError("is not a whole number. Write counts with digits only")
    return int(value) if whole else value


def readings(cell: Any) -> dict[str, float]:
    """The cell's value under each decimal mark that makes sense of it."""
    if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool):
        return dict.fromkeys(_NUMBERS, float(cell))
    spelled = _DOLLARS.sub("", unicodedata.normalize("NFKC", text(cell))).replace("\u2212", "-").strip()
    scale = 100 if spelled.endswith("%") else 1
    spelled = spelled.removeprefix("'").removesuffix("%").strip()
    return {
        mark: float(re.sub(rf"[^\deE+\-{mark}]", "", spelled).replace(",", ".")) / scale
        for mark, pattern in _NUMBERS.items()
        if len(spelled) < 40 and pattern.fullmatch(spelled)
    }


def proven_marks(cells: Iterable[Any]) -> set[str]:
    """The decimal marks that some cell leaves no doubt about, as 0,5 and 1,234,567 do."""
    marked = {cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)}
    return {mark for cell in marked if len(found := readings(cell)) == 1 for mark in found}


def moments(cells: list[str]) -> list[datetime | None]:
    """None where a cell is blank, unreadable or ambiguous. A time with no zone is UTC."""
    fronts = [front for cell in cells if (front := re.match(r"(\d\d?)[./-](\d\d?)[./-]", cell))]
    day_first, month_first = (any(int(front[place]) > 12 for front in fronts) for place in (1, 2))
    orders = [day_first] if day_first != month_first else [True, False]
    found: list[datetime | None] = [None] * len(cells)
    for index, cell in enumerate(cells):
        with suppress(ValueError, OverflowError):
            if not is_blank(cell) and (moment := _moment(cell, orders)):
                found[index] = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return found


def _moment(cell: str, orders: list[bool]) -> datetime | None:
    with suppress(ValueError):
        if "-" in cell:
            return datetime.fromisoformat(cell)
    if epoch := re.fullmatch(r"(\d{10})(\d{3}|\.\d+)?", cell):  # seconds or milliseconds
        return datetime.fromtimestamp(float(f"{epoch[1]}.{(epoch[2] or '0').lstrip('.')}"), UTC)
    orders = [False] if re.match(r"\d{4}[./-]\d\d?[./-]", cell) else orders
    # Two defaults show up a cell that lacks its year, month or day.
    defaults = (datetime(2001, 1, 1), datetime(2002, 3, 2))
    found = {parser.parse(cell[:60], default=day, dayfirst=order) for order in orders for day in defaults}
    return found.pop() if len(found) == 1 else None


def escape(text: str) -> str:
    return _RISKY.sub("'", text)


def unescape(text: str) -> str:
    return _ESCAPED.sub("", text) if "'" in text else text
