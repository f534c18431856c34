"""Named numbers come from every message, whatever the batches, blocks and stamps."""

import numpy as np
import pytest
from support.bags import SECOND, START, Messages

from skelarm_recording import open_recording
from skelarm_recording.convert.files import ConversionJob, convert
from skelarm_recording.formats.bag.recording import bag_recording
from skelarm_recording.recording import recording as model
from skelarm_recording.series import line_reader
from skelarm_recording.series.batches import batches_in_step
from skelarm_recording.series.line_reader import LineReader, LineSource, Viewport
from skelarm_recording.series.run_series import RunSeries
from skelarm_recording.series.signals import Readings

TENTH = SECOND // 10
#: How long after their stamps the messages of each topic are received, in seconds.
LAGS = {'/joint_states': 0, '/late': 7, '/early': -7}


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    """In each topic, `a` is ten times the stamp."""
    folder = tmp_path_factory.mktemp('runs')
    make = Messages()
    entries = []
    for tick in range(400):
        for topic, lag in LAGS.items():
            own = tick - 10 * lag
            if own >= 0:
                joints = make.joints(START + own * TENTH, [own, 0])
                entries.append((topic, START + tick * TENTH, joints))
    convert(ConversionJob(make.write(folder / 'bag', entries), folder / 'archive.lac', 'lac'))
    return folder


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.setattr(line_reader, '_BLOCK_MESSAGES', 40)
    with open_recording(folder / 'bag') as recording:
        yield recording


@pytest.mark.parametrize(
    'name', ['q.a', 'late.position.a', 'early.position.a', '/late:position.0']
)
def test_a_window_has_every_message_that_is_stamped_in_it(run, name):
    pieces = list(RunSeries(run).read([name], 20, 21))
    values = np.concatenate([own.values[(own.times >= 20) & (own.times <= 21)] for own in pieces])
    assert sorted(values) == list(range(200, 211))
    assert sum(len(own.values) for own in pieces) < 150


@pytest.mark.parametrize('topic', LAGS)
@pytest.mark.parametrize('is_one_view', [False, True])
def test_a_line_runs_from_edge_to_edge_of_its_view(run, topic, is_one_view):
    source = LineSource(topic, RunSeries(run).readers(f'{topic}:position.@a')[topic])
    (line,), fraction = LineReader(run, is_one_view).lines([source], Viewport(20.05, 20.95, 100))
    assert line.values.tolist() == list(range(200, 211))
    assert fraction == 1


@pytest.mark.parametrize('view', [Viewport(0, 40, 5), Viewport(35, 40, 500)])
def test_an_angle_counts_every_turn_however_little_is_kept_of_a_block(run, view):
    def wrapped(batch):
        angles = np.angle(np.exp(1j * batch.columns['position',][:, :1]))
        return Readings(np.arange(len(batch)), angles)

    (line,), _ = LineReader(run, True).lines([LineSource('/joint_states', wrapped, True)], view)
    assert line.values[-1] == pytest.approx(399)


@pytest.mark.parametrize('name', ['bag', 'archive.lac'])
@pytest.mark.parametrize('topics', [['/late'], list(LAGS)])
def test_topics_come_in_order_of_arrival_and_in_small_batches(folder, name, topics, monkeypatch):
    for module in (model, bag_recording):
        monkeypatch.setattr(module, 'BATCH_MESSAGES', 23)
    found = []
    with open_recording(folder / name) as run:
        for batches in batches_in_step(run.batches, topics):
            assert max(map(len, batches)) <= 2 * 23
            messages = [message for batch in batches for message in batch.messages()]
            found += sorted(messages, key=lambda message: message.arrival)
        assert [own.data for own in found] == [own.data for own in run.messages(topics)]
    assert [own.arrival for own in found] == list(range(len(found)))
