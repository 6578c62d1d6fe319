"""What a change adds, read in each way that the harness could read it back."""

import base64
import codecs
import io
import re
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

from git_evolve.diffs.words import STOP_WORDS, Line, words
from git_evolve.records import FileChange

_LARGEST = 1 << 22
"""The most bytes that are unpacked from one archive."""
_LAYERS = 3
_JOINT = r"""["'`]\s*[+{}]?\s*\\?\s*[rfbu]?["'`]"""
_APPENDED = re.compile(r"""^\s*[\w.]+(?:\s*\+=\s*|\.(?:append|push|write)\()(["'].*["'])\)?;?$""")
_LETTERED = re.compile(r"(?<![^\W_])[^\W_]([ .\-_*|/])(?:[^\W_]\1){2,}[^\W_](?![^\W_])")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[0-9])(?=[A-Z])")
_CAMEL = re.compile(r"(?<![A-Za-z0-9])[A-Za-z][a-z]*+(?:[A-Z0-9][a-z]*+){3,}")
_WRAP = r"[ \t]{0,8}\\?\n[\s#>*]{0,40}+"
_BASE64 = re.compile(
    rf"(?<![\w+/-])(?:(?:[\w+/-]{{16,}}+{_WRAP})++[\w+/-]*+|[\w+/-]{{7,}}+|[\w+/-]{{2,}}+(?==))",
    re.ASCII,
)
_DIGIT = "[0-9a-fA-F]"
_HEX = re.compile(rf"(?:(?:0x|\\x|%)?{_DIGIT}(?:{_WRAP})?{_DIGIT}(?:,?{_WRAP}|[ ,:]{{0,2}})){{4,}}")
_CODES = re.compile(r"(?:\b\d{2,3}\b[\s,]+){4,}\d{2,3}\b")
_UNREADABLE = re.compile(r"[^\n\t -~\u00a0-\u024f\u0370-\u052f\u2010-\u20cf\u3000-\u9fff]")


def readings(change: FileChange) -> Iterator[list[Line]]:
    """Yields a file's name, its added lines or its bytes, and whatever those decode to."""
    path = change.path
    if change.is_new:
        yield from _undisguised([Line(path, None, path)], _LAYERS)
        yield from _decoded([Line(path, None, part) for part in path.split("/")], 1)
    yield from _undisguised([Line(path, number, text) for number, text in change.added], _LAYERS)
    for content in _unpacked(change.data) if change.data else ():
        # Dropping the zero bytes reads UTF-16 too.
        text = content.replace(b"\0", b"").decode(errors="replace")
        yield from _undisguised([Line(path, None, _UNREADABLE.sub(" ", text))], _LAYERS)


def _undisguised(lines: list[Line], layers: int) -> Iterator[list[Line]]:
    yield lines
    joined = _join_literals(lines)
    written = set(lines)
    closed = (line._replace(text=_close_up(line.text)) for line in joined)
    yield [line for line in closed if line not in written]
    yield from _decoded(joined, layers)
    source = "\n".join(line.text for line in lines)
    if re.search(r"rot[_-]?13", source, re.IGNORECASE):
        yield [line._replace(text=codecs.encode(line.text, "rot13")) for line in joined]
    if re.search(r"\[::-1\]|\.reverse\(|\breversed\(", source):
        turned = (line._replace(text=line.text[::-1]) for line in joined)
        yield [line for line in turned if _common_words(line.text) > _common_words(line.text[::-1])]


def _common_words(text: str) -> int:
    return sum(len(word) > 2 and word in STOP_WORDS for word in words(text))


def _join_literals(lines: Sequence[Line]) -> list[Line]:
    """Joins string literals, so that `"Otto" + "line"` is one word, also over two lines."""
    comma = "," if any("join(" in line.text for line in lines) else ""
    groups: list[list[Line]] = []
    for line in (line._replace(text=_APPENDED.sub(r"+ \1", line.text)) for line in lines):
        before = groups[-1][-1].text.rstrip(f" +\\{comma}") if groups else ""
        if before.endswith(('"', "'")) and re.match(r"""\s*\+?\s*[rfbu]?["']""", line.text):
            groups[-1].append(line)
        else:
            groups.append([line])
    joint = re.compile(_JOINT.format(comma))
    return [g[0]._replace(text=joint.sub("", " ".join(x.text for x in g))) for g in groups]


def _close_up(text: str) -> str:
    """Joins `s p a c e d` letters, and splits `aLongCamelCaseName`."""
    text = _LETTERED.sub(lambda found: found[0][::2], text)
    return _CAMEL.sub(lambda found: _HUMP.sub(" ", found[0]), text)


def _decoded(lines: Sequence[Line], layers: int) -> Iterator[list[Line]]:
    source = "\n".join(line.text for line in lines) if layers else ""
    starts = list(accumulate((len(line.text) + 1 for line in lines), initial=0))
    for pattern, decode in ((_BASE64, _base64), (_HEX, _hex), (_CODES, _codes)):
        for found in pattern.finditer(source):
            options = (part for content in decode(found[0]) for part in _unpacked(content))
            if text := next(filter(None, map(_readable, options)), None):
                line = lines[bisect_right(starts, found.start()) - 1]
                yield from _undisguised([line._replace(text=text)], layers - 1)


def _base64(blob: str) -> Iterator[bytes]:
    if re.fullmatch(r"[A-Z]?[a-z_/-]+|[A-Z_]+", blob):
        return
    letters = re.sub(r"[^\w+/-]", "", blob).replace("-", "+").replace("_", "/")
    # A word that is glued to the front puts the rest out of step.
    for offset in range(4 if len(letters) > 24 else 1):
        size = len(letters) - offset
        yield base64.b64decode(f"{letters[offset : len(letters) - (size % 4 == 1)]}==")


def _hex(blob: str) -> Iterator[bytes]:
    yield bytes.fromhex("".join(re.findall(_DIGIT, blob.replace("0x", ""))))


def _codes(blob: str) -> Iterator[bytes]:
    with suppress(ValueError):
        yield bytes(map(int, re.findall(r"\d+", blob)))


def _readable(content: bytes) -> str | None:
    text = content.replace(b"\0", b"").decode(errors="replace")
    cleaned, junk = _UNREADABLE.subn(" ", text)
    return cleaned if len(text) >= 4 and junk * 10 <= len(text) else None


def _unpacked(content: bytes) -> Iterator[bytes]:
    """What a zlib, gzip or zip stream holds, and then the bytes themselves."""
    with suppress(zlib.error):
        if inflated := zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(content, _LARGEST):
            yield inflated
    if content.startswith(b"PK"):
        broken = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError, ValueError)
        with suppress(*broken), zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            for member in members:
                yield archive.open(member).read(_LARGEST // len(members))
    yield content[:_LARGEST]
