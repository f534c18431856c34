"""Definitions that a bag embeds as IDL."""

import re
import sys
from pathlib import Path

import pytest

pytest.importorskip('rosbags')

from skelarm_recording import FormatError
from skelarm_recording.formats.bag.reading.definitions import Definitions
from skelarm_recording.formats.bag.storage.base import Connection
from skelarm_recording.messages.schema import SEPARATOR, Schema, parse_schema

LEG = r"""// A comment with a "quote and an apostrophe'
#ifndef ACME__MSG__LEG_IDL
#define ACME__MSG__LEG_IDL \
  1
#pragma once
#include "acme/msg/Toe.idl"
  #  include <std_msgs/msg/Header.idl>
/* A block
#include "nothing.idl"
*/
module acme {
  module msg {
    typedef acme::msg::Toe acme__msg__Toe;
    typedef acme__msg__Toe acme__msg__Toe__5[5];
    typedef double double__9[9];
    module Leg_Constants {
      @verbatim (language="comment", text="Left (or \"port\") // side")
      const uint8 LEFT = 1;
      const string HOME = "http://acme/#legs";
    };
    @verbatim (language="comment", text=
      "A leg :) /* of" "\n"
      "#include a robot")
    struct Leg {
      std_msgs::msg::Header header;  // Its definition is not embedded.
      @key
      @range (min=0, max=7)
      octet side;
      @default (value="(1.0, 2.0)")
      double__9 inertia;
      acme__msg__Toe__5 toes;
      sequence<string<8>, 3> names;
      wstring<4> label;
      Pair ends;
    };
#pragma keylist Leg side
  };
};
#endif  // ACME__MSG__LEG_IDL
"""
TOE = """module acme { module msg {
  typedef float Pair[2];
  struct Toe { uint8 structure_needs_at_least_one_member; };
}; };"""
SHARE = Path(sys.prefix, 'share')


def definition(name, files):
    text = ''.join(f'{SEPARATOR}\nIDL: {used}\n{idl}\n' for used, idl in files.items())
    return Definitions().of(Connection('/t', name, 'cdr', text, 'ros2idl'), 'jazzy')


def outline(schema):
    return [
        (f.name, outline(f.type) if isinstance(f.type, Schema) else f.dtype or f.type, f.length)
        for f in schema.fields
    ]


@pytest.mark.parametrize('newline', ['\n', '\r\n'])
def test_includes_guards_comments_typedefs_constants_and_annotations_are_read(newline):
    files = {'acme/msg/Leg': LEG.replace('\n', newline), 'acme/msg/Toe': TOE}
    text = definition('acme/msg/Leg', files)
    assert text.partition(SEPARATOR)[0].splitlines() == [
        'uint8 LEFT=1',
        'string HOME=http://acme/#legs',
        'std_msgs/Header header',
        'byte side',
        'float64[9] inertia',
        'acme/Toe[5] toes',
        'string<=8[<=3] names',
        'wstring<=4 label',
        'float32[2] ends',
    ]
    assert parse_schema('acme/msg/Leg', text).stamped


@pytest.mark.slow
def test_every_installed_idl_file_gives_the_fields_of_its_msg_file():
    names = [str(file.relative_to(SHARE))[:-4] for file in SHARE.glob('*/msg/*.idl')]
    if not names:
        pytest.skip('this environment has no IDL files')
    from_msg = Definitions(sorted(SHARE.glob('*/msg')))
    for name in names:
        used = [name]
        files = {}
        for one in used:
            files[one] = (SHARE / f'{one}.idl').read_text()
            used += set(re.findall(r'#include "(.*)\.idl"', files[one])) - set(used)
        expected = parse_schema(name, from_msg.of(Connection('/t', name), 'jazzy'))
        assert outline(parse_schema(name, definition(name, files))) == outline(expected), name


@pytest.mark.parametrize(
    ('body', 'cause'),
    [
        ('struct Leg { long; };', 'IDL of acme/msg/Leg cannot be read .near'),
        ('struct Leg { long a[2][2]; };', 'Multidimensional'),
        ('struct Arm { long a; };', 'no struct of that name'),
        ('struct Leg { long double a; };', 'float128 has no counterpart'),
        ('struct Leg { acme::msg::Toe a; };', 'no definition of acme/msg/Toe'),
        ('struct Leg { acme::msg::Leg a; };', 'nests'),
        ('typedef A B; typedef B A; struct Leg { A a; };', 'cannot be read'),
        ('/* struct Leg { long a; };', 'cannot be read'),
    ],
)
def test_bad_idl_is_refused_with_its_cause(body, cause):
    with pytest.raises(FormatError, match=cause):
        definition(
            'acme/msg/Leg', {'acme/msg/Leg': f'module acme {{ module msg {{ {body} }}; }};'}
        )
