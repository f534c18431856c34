import bs4
import pytest

from skelarm_recording.text import decode_text, text_encoding

SYMBOLS = ['25 °C', 'µs', 'N·m', 'm/s²', '±0.5', 'θ → π', '€', '関節', 'a \U0001f916']


@pytest.mark.parametrize('text', ['', 'plain', *SYMBOLS])
def test_short_utf8_with_symbols_is_read_as_utf8(text):
    assert decode_text(text.encode()) == text
    assert text_encoding(text.encode()) == 'utf-8'


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-16-le', 'utf-16-be', 'utf-32-le', 'utf-32-be'])
def test_a_byte_order_mark_gives_the_encoding_and_is_dropped(encoding):
    if encoding == 'utf-32-le' and tuple(map(int, bs4.__version__.split('.')[:2])) < (4, 13):
        pytest.skip('this version of bs4 takes the mark of UTF-32 for that of UTF-16')
    text = ','.join(SYMBOLS)
    data = f'\ufeff{text}'.encode(encoding)
    assert decode_text(data) == text
    assert data.decode(text_encoding(data)) == f'\ufeff{text}'


@pytest.mark.parametrize('text', ['café', '25 °C', '5 €', '\u201cidle\u201d \u2013 Größe'])
def test_other_bytes_are_read_as_windows_1252(text):
    assert decode_text(text.encode('cp1252')) == text


def test_a_byte_that_windows_1252_lacks_does_not_stop_the_reading():
    assert decode_text(b'caf\xe9 \x81') == 'café \x81'


def test_an_xml_declaration_does_not_override_the_bytes():
    text = '<?xml version="1.0" encoding="ISO-8859-1"?><robot name="café"/>'
    assert decode_text(text.encode()) == text
