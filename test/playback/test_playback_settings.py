import argparse
import dataclasses
import re
import shlex

from skelarm_recording.cli.flags import add_flags, chosen
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.playback.terminal import stepped_rate


def test_the_manual_lists_every_parameter_with_its_default(project):
    page = (project / 'docs' / 'reference' / 'playback.md').read_text()
    table = page.partition('## Parameters')[2].partition('\n## ')[0]
    spelt = {'()': '[]', 'True': 'true', 'False': 'false'}
    assert dict(re.findall(r'(?m)^\| `(\w+)` \| ?`?([^`|]*)`? \|', table)) == {
        field.name: spelt.get(str(field.default), str(field.default))
        for field in dataclasses.fields(PlaybackSettings)
    }


def test_flags_give_only_what_was_typed():
    parser = argparse.ArgumentParser()
    add_flags(parser, PlaybackSettings)
    words = shlex.split('--rate 0 --loop --no-publish-clock --topics /a,/b /c --topics /d')
    assert chosen(parser.parse_args(words), PlaybackSettings) == {
        'rate': 0.0,
        'loop': True,
        'publish_clock': False,
        'topics': ('/a', '/b', '/c', '/d'),
    }


def test_the_down_key_never_lands_on_full_speed():
    assert [stepped_rate(rate, -1) for rate in (0.0, 0.3, 0.1, 0.05)] == [1.0, 0.2, 0.1, 0.05]


def test_stamps_may_be_written_in_capitals():
    assert PlaybackSettings(stamps='Rising').stamps == 'rising'
