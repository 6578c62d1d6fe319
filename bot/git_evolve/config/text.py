"""Turning a file that a person saved into text."""

import codecs

from bs4.dammit import UnicodeDammit

from git_evolve.errors import ConfigError

MEGABYTE = 1_000_000
_EMPTY = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
"""The library takes an empty result for a failure."""


def decode(name: str, content: bytes, megabytes: int) -> str:
    if len(content) > megabytes * MEGABYTE:
        raise ConfigError(
            f"{name}: is {len(content) / MEGABYTE:,.0f} MB, and the limit is {megabytes} MB. "
            "Keep large inputs in files of their own, and name them here."
        )
    if content in _EMPTY:
        return ""
    read = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    _refuse_garbled(name, content, read)
    return str(read.unicode_markup)


def _refuse_garbled(name: str, content: bytes, read: UnicodeDammit) -> None:
    """A wrong letter in an expected answer would change scores, so no guess is accepted."""
    has_utf8 = not content.decode(errors="ignore").isascii()
    marked = read.detector.sniffed_encoding
    sure = [marked] if marked else ["utf-8"] if has_utf8 else ["utf-8", "windows-1252"]
    if read.original_encoding not in sure or read.contains_replacement_characters:
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise ConfigError(
            f"{name}:{line}: neither UTF-8 nor Windows-1252 throughout. Save it as UTF-8."
        )
    if "\0" in (opening := str(read.unicode_markup)[:100]):
        line = opening.partition("\0")[0].count("\n") + 1
        raise ConfigError(f"{name}:{line}: not text, or UTF-16 with no mark. Save it as UTF-8.")
