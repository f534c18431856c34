"""Telling the names and the text that are plainly harmless from those that may be secrets."""

from __future__ import annotations

import functools
import itertools
import re

MAX_PLAIN_CHARS = 500

_SECRET_WORD = re.compile(
    r'pass_?(word|wd|phrase|code)|secret|token(?!iz)|credential|bearer|authori[sz]ation'
)
#: These, and the next two, are searched in a name as `_snake_case` spells it.
_SECRET_NAME = re.compile(
    r'(pwd|psk|keys?|auth)(?![a-z])|authentic|cookie|signature|licen[cs]e'
    r'|(?<![a-z])(pw|creds?|dsn|jwt|salt|login|session_id)(?![a-z])'
)
_PASSCODE_NAME = re.compile(
    r'(pass_?(word|wd|phrase|code)s?|pwd|psk|secrets?|token|credentials?'
    r'|(?<![a-z])(pins?|puk|pw|t?otp|(?<!low_)(?<!high_)(?<!band_)pass)'
    r'|(access|api|encryption|licen[cs]e|network|private|secret|wifi)_?keys?'
    r'|(access|alarm|auth|door|lock|pairing|pin|security|verification)_?codes?)'
    r'(_(number|value))?[\d_]*$'
)
_ELECTRICAL_PIN = re.compile(
    r'(?<![a-z])(adc|analog|bcm|brake|button|buzzer|clk|cs|digital|dir|direction|echo|enable'
    r'|encoder|estop|gpio|input|interrupt|irq|led|miso|mosi|motor|output|pwm|relay|reset|rx|scl'
    r'|sda|sensor|servo|step|switch|trig|trigger|tx)s?(_|\d)(.*_)?pins?[\d_]*(number)?$'
)

#: One colon is allowed only after a scheme or before a port, as ``user:password`` has one too.
_NAME_OR_PATH = re.compile(r'(?!-\D)([a-z]+://)?([\w./~*+-]|::|:\d{1,5}(?=/|$))*', re.ASCII)
_LIST_OF_NUMBERS = re.compile(r'\[[\[\]\d\s.,e+-]*\]', re.ASCII)
#: How well-known tokens begin; a long number; a hash or UUID; letters too many for a word.
_TOKEN_SHAPE = re.compile(
    r'^((sk|pk|rk|hf|gh[a-z]|glpat|xox[a-z])[_-].{8}|eyJ)|\d{9}'
    r'|(?<![a-zA-Z])(?=[a-fA-F]*\d)(?=\d*[a-fA-F])[\da-fA-F]{8,}(?![a-zA-Z])'
    r'|[a-z]{16}|[A-Z\d]{16}'
)
#: The x of ``640x480`` parts words too.
_BETWEEN_WORDS = re.compile(r'[^a-zA-Z\d]+|(?<=\d)x(?=\d)')
#: The letters that commonly follow each letter in English. Six random pairs in ten are not here.
_COMMON_AFTER = {
    'a': 'bcdgiklmnprstuvwxy',
    'b': 'aeijlorsuy',
    'c': 'acehiklmorstu',
    'd': 'adeilorsu',
    'e': 'abcdefgiklmnopqrstvwxy',
    'f': 'aefilorstu',
    'g': 'aehilnorsu',
    'h': 'aeiort',
    'i': 'abcdefglmnoprstvxz',
    'j': 'aeo',
    'k': 'aeis',
    'l': 'acdeilopstuy',
    'm': 'abdeimopsu',
    'n': 'acdefgiklnopstuv',
    'o': 'abcdfgiklmnoprstuvw',
    'p': 'aehiloprstuy',
    'q': 'u',
    'r': 'acdefgiklmnoprstuvy',
    's': 'acehiklopstuy',
    't': 'acdefhilmoprstuwy',
    'u': 'abcdefilmnoprst',
    'v': 'aeio',
    'w': 'aehinors',
    'x': 'ceipt',
    'y': 'mnpst',
    'z': 'e',
}
#: A word that is no longer, such as ``ttyUSB0``, is not judged by itself.
_ABBREVIATION_CHARS = 7
#: How many odd pairs of characters any name may have in one word, and in all.
_ODD_PAIRS_IN_WORD = 3
_ODD_PAIRS_IN_TEXT = 6
#: With more than that, it is random if they are over this share of its pairs.
_RANDOM_SHARE = 1 / 3


@functools.lru_cache(maxsize=4096)
def names_secret_number(name: str) -> bool:
    """Return whether a name is like ``sim_pin`` or ``password``, and not ``max_tokens``."""
    words = _snake_case(name)
    return bool(_PASSCODE_NAME.search(words)) and not _ELECTRICAL_PIN.search(words)


@functools.lru_cache(maxsize=4096)
def names_secret_text(name: str) -> bool:
    """Return whether a name is like ``apiKey`` or ``ssh.key_file``, and not ``keyframe_topic``."""
    words = _snake_case(name)
    if _SECRET_WORD.search(words) or _SECRET_NAME.search(words):
        return True
    return names_secret_number(name)


def is_plain(text: str) -> bool:
    """Return whether text is plainly a name, a path, a bare address or a list of numbers."""
    return len(text) <= MAX_PLAIN_CHARS and _is_short_text_plain(text)


@functools.lru_cache(maxsize=4096)
def _is_short_text_plain(text: str) -> bool:
    if _LIST_OF_NUMBERS.fullmatch(text):
        return True
    if not _NAME_OR_PATH.fullmatch(text):
        return False
    if _SECRET_WORD.search(text.lower()) or _TOKEN_SHAPE.search(text):
        return False
    return not _looks_random(text)


def _snake_case(name: str) -> str:
    return re.sub(r'(?<=[a-z])(?=[A-Z])|[^a-zA-Z\d]', '_', name).lower()


def _looks_random(text: str) -> bool:
    all_pairs = 0
    all_odd = 0
    for word in filter(None, _BETWEEN_WORDS.split(text)):
        pairs = len(word) - 1
        odd = sum(itertools.starmap(_is_odd_pair, itertools.pairwise(word)))
        if len(word) > _ABBREVIATION_CHARS and odd > max(
            _ODD_PAIRS_IN_WORD, pairs * _RANDOM_SHARE
        ):
            return True
        all_pairs += pairs
        all_odd += odd
    return all_odd > max(_ODD_PAIRS_IN_TEXT, all_pairs * _RANDOM_SHARE)


def _is_odd_pair(first: str, second: str) -> bool:
    if first.isdigit():
        return not second.isdigit()
    if first.islower() and second.isupper():
        return True
    return second.lower() not in _COMMON_AFTER[first.lower()]
