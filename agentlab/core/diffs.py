"""What a diff says, read from its text alone: git's patches, the diffs in logs, and the patches that models write."""

import codecs
import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

_QUOTED = rb'"(?:[^"\\]|\\.)*"'
_HUNK_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_ENVELOPE_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: *+(.*\S)[ \t\r]*$", re.M)
_UNIFIED_FILE = re.compile(r"^--- (?:a/)?([^\t\n]++).*\n\+\+\+ (?:b/)?([^\t\n]+).*", re.M)


@dataclass(frozen=True)
class Section:
    """One file's part of a patch that git made."""

    text: bytes

    @property
    def paths(self) -> list[str]:
        """One path, or for a rename the old and the new."""
        if moved := re.findall(rb"^(?:rename from|rename to|copy to) (.+?)\r?$", self._header, re.M):
            return [_unquoted(name) for name in moved]
        names = self._header.partition(b"\n")[0].removeprefix(b"diff --git ").removesuffix(b"\r")
        quoted = re.match(_QUOTED, names)
        # Both names are the same, so the middle tells them apart even if they hold spaces.
        return [_unquoted(quoted[0] if quoted else names[: len(names) // 2]).removeprefix("a/")]

    @property
    def creates(self) -> bool:
        return re.search(rb"^(new file mode|rename to|copy to) ", self._header, re.M) is not None

    @property
    def binary(self) -> bool:
        return re.search(rb"^(GIT binary patch|Binary files .* differ)$", self._header, re.M) is not None

    def lines(self, signs: bytes = b"+-") -> list[bytes]:
        """The added and removed lines, or only those with one sign."""
        hunks = self.text.partition(b"\n@@")[2].split(b"\n")[1:]
        return [line[1:] for line in hunks if line and line[0] in signs]

    @property
    def _header(self) -> bytes:
        return self.text.partition(b"\n@@")[0]


@dataclass
class Hunk:
    start: int = 0  # of the old side, from 0
    sizes: tuple[int, int] = (0, 0)  # of the old side and the new, as its header states them
    lines: list[str] = field(default_factory=list)  # with their signs
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        return (len(self.old), len(self.new)) == self.sizes

    @property
    def fills_empty_file(self) -> bool:
        return not (self.start or self.sizes[0])

    def add(self, line: str) -> None:
        """An empty line is context that lost its space. Any other line without a sign is no part of the hunk."""
        if (sign := line[:1]) in " +-":
            self.lines.append(line)
            if sign != "+":
                self.old.append(line[1:])
            if sign != "-":
                self.new.append(line[1:])


@dataclass(frozen=True)
class FilePatch:
    """One file's part of a patch that a model wrote, whose line numbers are missing or not to be trusted."""

    path: str
    old_path: str | None  # the file whose text it must find
    in_envelope: bool  # under `*** Begin Patch`, and no unified diff
    body: str

    @cached_property
    def hunks(self) -> list[Hunk]:
        body = re.split(r"^(?:\*\*\* End Patch|diff --git )", self.body, maxsplit=1, flags=re.M)[0]
        hunks = []
        for text in re.split(r"^@@.*$", body, flags=re.M):
            hunks.append(Hunk())
            for line in text.strip("\n").split("\n"):
                hunks[-1].add(line)
        return [hunk for hunk in hunks if any(hunk.lines)]


def sections(patch: bytes) -> list[Section]:
    parts = re.split(rb"^(?=diff --git )", patch, flags=re.M)
    return [Section(part) for part in parts[1:]]


def plain_sections(patch: bytes) -> list[Section]:
    """Each file's part of a unified diff that git did not make."""
    parts = re.split(rb"^(?=--- .*\n\+\+\+ .*\n@@)", patch, flags=re.M)
    return [Section(part) for part in parts if b"\n@@" in part]


def touched(patch: bytes) -> list[str]:
    return sorted({path for section in sections(patch) for path in section.paths})


def without_binaries(patch: bytes) -> bytes:
    return b"".join(section.text for section in sections(patch) if not section.binary)


@lru_cache(maxsize=32)  # the audit asks several times of each edit
def hunks_of(diff: str | None) -> list[Hunk]:
    """As far as the diff goes, if it is cut short."""
    hunks: list[Hunk] = []
    for line in (diff or "").replace("\r\n", "\n").split("\n"):
        if line.startswith("@@") and (header := _HUNK_HEADER.match(line)):
            sizes = int(header[2] or 1), int(header[3] or 1)
            hunks.append(Hunk(max(0, int(header[1]) - bool(sizes[0])), sizes))
        elif hunks and not hunks[-1].is_whole:
            hunks[-1].add(line)
    return hunks


def whole_hunks(diff: str | None) -> list[Hunk]:
    """Nothing if the diff is cut short or damaged, as part of a diff proves nothing."""
    hunks = hunks_of(diff)
    return hunks if all(hunk.is_whole for hunk in hunks) else []


def changed_lines(diff: str) -> list[str]:
    """The added and removed lines, with their signs."""
    return [line for hunk in hunks_of(diff) for line in hunk.lines if line.startswith(("+", "-"))]


def file_patches(patch: str) -> list[FilePatch]:
    patch = patch.replace("\r\n", "\n")
    if enveloped := _split_files(_ENVELOPE_FILE, patch):
        return [
            FilePatch(path, path if verb == "Update" else None, True, body) for verb, path, body in enveloped
        ]
    unified = _split_files(_UNIFIED_FILE, patch)
    return [FilePatch(old if new == "/dev/null" else new, old, False, body) for old, new, body in unified]


def _split_files(header: re.Pattern[str], patch: str) -> list[tuple[str, str, str]]:
    """The two groups of each header, and the text below it."""
    pieces = header.split(patch)
    return list(zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True))


def _unquoted(name: bytes) -> str:
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1", "replace")
    return name.decode(errors="replace")
