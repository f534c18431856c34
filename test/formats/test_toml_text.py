import datetime
import enum
import math
import random
from pathlib import Path

import numpy as np
import pytest

from skelarm_recording import FormatError, ParameterError, dump_toml
from skelarm_recording.formats.toml_text import load_toml, read_toml, storable

PIECES = [*'""\'\'\\\\,[]{}#=. uUxn0\n\r\t\0\x1b\x7f\x85\xa0\u2028é肘🦾', '\\u0041', '"""', "'''"]


def awkward_text(rng):
    return ''.join(rng.choices(PIECES, k=rng.randrange(7)))


def awkward_value(rng, depth):
    kind = rng.randrange(6 if depth else 4)
    if kind == 4:
        return [awkward_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 5:
        return {awkward_text(rng): awkward_value(rng, depth - 1) for _ in range(rng.randrange(4))}
    return [awkward_text(rng), rng.random() < 0.5, rng.getrandbits(63), rng.gauss(0, 1e-7)][kind]


@pytest.mark.slow
def test_any_nesting_of_any_text_reads_back():
    rng = random.Random(1)
    for _ in range(2000):
        document = {awkward_text(rng): awkward_value(rng, 4) for _ in range(3)}
        assert load_toml(dump_toml(document)) == document


@pytest.mark.slow
def test_the_toml_package_reads_every_string_rightly():
    toml = pytest.importorskip('toml')
    rng = random.Random(2)
    for _ in range(3000):
        texts = [awkward_text(rng) for _ in range(3)]
        document = {'a': texts[0], 'b': texts, 'c': [texts, texts[1:]], 'd': {'e.f': texts[1]}}
        assert toml.loads(dump_toml(document)) == document


def test_numpy_values_dates_paths_and_number_keys_are_stored():
    class Mode(str, enum.Enum):
        FAST = 'fast'

    when = datetime.datetime(2026, 1, 2, 3, 4, 5, tzinfo=datetime.timezone.utc)
    document = {
        'numpy': [np.bool_(True), np.float64(0.5), np.int8(3), np.eye(2), np.str_('a')],
        'dates': [when, when.date(), when.time()],
        'other': [Path('/a'), Mode.FAST, (1, {'mixed': 2})],
        'absent': None,
        7: -math.inf,
    }
    assert load_toml(dump_toml(document)) == {
        'numpy': [True, 0.5, 3, [[1.0, 0.0], [0.0, 1.0]], 'a'],
        'dates': [when, when.date(), when.time()],
        'other': ['/a', 'fast', [1, {'mixed': 2}]],
        '7': -math.inf,
    }


@pytest.mark.parametrize(
    ('value', 'message'),
    [
        ([1, None], r'run\.gains\[1\] is None'),
        (1j, r'run\.gains is a complex'),
        ('\udc80', 'not valid Unicode'),
        ({1: 0, '1': 0}, "the key '1' twice"),
    ],
)
def test_a_value_with_no_toml_form_is_refused_by_its_key_or_else_noted(value, message):
    document = {'run': {'gains': value}}
    with pytest.raises(ParameterError, match=message):
        dump_toml(document)
    notes = []
    assert 'gains' in load_toml(dump_toml(storable(document, notes=notes)))['run']
    assert len(notes) == 1


def test_a_structure_that_holds_itself_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(ParameterError, match='nests more than 64'):
        dump_toml({'loop': loop})


@pytest.mark.parametrize(
    'text',
    [
        'a = ' + '[' * 100_000,
        'a = ' + '[' * 70 + ']' * 70,
        'a.' * 100_000 + 'a = 1',
        '[' + '"a" . ' * 100_000 + 'a]',
        'a = {' + 'a.' * 100_000 + 'a = 1}',
    ],
    ids=['unclosed', 'arrays', 'key', 'header', 'inline'],
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(FormatError, match='nests more than 64'):
        load_toml(text)


def test_dots_inside_a_string_are_not_nesting():
    document = {'text': ',' + 'a.' * 100}
    assert load_toml(dump_toml(document)) == document


def test_malformed_text_is_refused_with_its_line():
    with pytest.raises(FormatError, match='line 2'):
        load_toml('a = 1\nb = \n')


@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16', 'cp1252'])
def test_a_file_reads_the_same_however_an_editor_saved_it(tmp_path, encoding):
    path = tmp_path / 'robot.toml'
    path.write_bytes('name = "bräu"\r\nlinks = 2\r\n'.encode(encoding))
    assert read_toml(path, 1000) == {'name': 'bräu', 'links': 2}
    with pytest.raises(FormatError, match='over the limit'):
        read_toml(path, 10)
