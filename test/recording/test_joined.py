"""The parts of a recording, read as one."""

import pytest
from support.harness import Harness

from skelarm_recording import RecordingWarning, open_recording


def test_verifying_joined_parts_finds_the_damage_in_a_later_one(tmp_path):
    harness = Harness(tmp_path, formats=('lac',), split_duration=5)
    harness.move(1, 11).recorder.stop()()
    second = tmp_path / 'run-part2.lac'
    content = bytearray(second.read_bytes())
    content[len(content) // 3] ^= 0xFF
    second.write_bytes(content)
    with open_recording(tmp_path / 'run') as run:
        assert run.warnings == []
        with pytest.warns(RecordingWarning):
            run.verify()
        assert [str(second) in text for text in run.warnings] == [True]
