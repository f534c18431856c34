"""Messages keep their send time and sequence number in every file that holds messages."""

import numpy as np
import pytest
from support.harness import Harness, image, joints, noise, ns

from skelarm_recording import open_recording
from skelarm_recording.sampling.drain import Drain

TOPICS = ('/joint_states', '/image_raw')
SENDING = [(ns(1_700_000_000 + step / 7), 40 + step) for step in range(10)]


@pytest.fixture
def recorded(tmp_path, monkeypatch, request):
    of_messages = Drain.of_messages

    def as_the_middleware_gives_them(*arguments):
        drain = of_messages(*arguments)
        for batch in drain.batches:
            batch.sent_ns, batch.sequence = np.array(SENDING).T
        return drain

    harness = Harness(tmp_path, formats=(request.param,))
    for step in range(10):
        harness.at(1 + step / 10).send('/joint_states', joints({'a': step}))
        harness.send('/image_raw', image(noise(step)))
    with monkeypatch.context() as patch:
        patch.setattr(Drain, 'of_messages', as_the_middleware_gives_them)
        harness.deliver()
    harness.recorder.stop()()
    return tmp_path / f'run.{request.param}'


def sending(path, topic):
    with open_recording(path) as run:
        return [(message.sent_ns, message.sequence) for message in run.messages(topic)]


@pytest.mark.parametrize('recorded', ['lac', 'mcap'], indirect=True)
def test_a_recording_has_them(recorded):
    assert [sending(recorded, topic) for topic in TOPICS] == [SENDING, SENDING]


@pytest.mark.parametrize('recorded', ['lac', 'mcap'], indirect=True)
@pytest.mark.parametrize('name', ['copy.lac', 'copy.mcap'])
def test_a_conversion_keeps_them(recorded, name, run_cli):
    assert run_cli('convert', recorded, recorded.with_name(name)).code == 0
    assert [sending(recorded.with_name(name), topic) for topic in TOPICS] == [SENDING, SENDING]
