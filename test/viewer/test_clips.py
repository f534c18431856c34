"""The route that writes files."""

import json
from urllib.parse import urlencode

import pytest
from support.faulty_run import record_faults
from support.requests import get

from skelarm_recording import open_recording
from skelarm_recording.plots import serve

pytest.importorskip('aiohttp')


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp('clips') / 'runs'
    folder.mkdir()
    record_faults(folder)
    (folder / 'dangling.lac').symlink_to(folder.parent / 'elsewhere.lac')
    return folder


@pytest.fixture(scope='module')
def viewer(folder):
    with open_recording(folder / 'bad.lac') as run, serve(run, port=0) as running:
        yield running


def save(viewer, name, start=2, end=3, **headers):
    own = {'X-Viewer': get(viewer, '/api/ping').headers['X-Viewer'], 'Origin': viewer.url[:-1]}
    query = urlencode({'name': name, 'start': start, 'end': end})
    return get(viewer, f'/api/clip?{query}', 'POST', **{**own, **headers})


@pytest.mark.parametrize('ending', ['.lac', '.mcap'])
@pytest.mark.parametrize('source', ['bad.lac', 'bad.mcap'])
def test_a_clip_has_the_messages_of_its_window(folder, source, ending):
    def stamps(run, start=0, end=99):
        sent = run.messages('/joint_states')
        return [own.time_ns for own in sent if start <= (own.time_ns - run.start_ns) / 1e9 <= end]

    name = f'from_{source[4:]}{ending}'
    with open_recording(folder / source) as run, serve(run, port=0) as viewer:
        assert json.loads(save(viewer, name, 2.005, 2.995).body)['paths'] == [str(folder / name)]
        with open_recording(folder / name) as clip:
            assert set(stamps(run, 2.005, 2.995)) <= set(stamps(clip)) <= set(stamps(run, 2, 3))


@pytest.mark.parametrize(
    ('request_', 'status', 'reason'),
    [
        ({'name': 'bad.mcap'}, 400, 'exists'),
        ({'name': 'dangling.lac'}, 400, 'exists'),
        ({'name': 'bad-part2.lac'}, 400, 'would pass for a file of this run'),
        ({'name': '../out.lac'}, 400, 'no plain file name'),
        ({'name': 'in/out.lac'}, 400, 'no plain file name'),
        ({'name': 'a' * 300 + '.lac'}, 400, 'no plain file name'),
        ({'name': 'out.sh'}, 400, 'must end in'),
        ({'start': 3, 'end': 2}, 400, 'window is empty'),
        ({'start': 50, 'end': 60}, 400, 'has nothing from 50 s'),
        ({'X-Viewer': 'a guess'}, 403, 'own page'),
        ({'Origin': 'http://example.invalid'}, 403, 'own page'),
        ({'Origin': 'null'}, 403, 'own page'),
        ({'Sec-Fetch-Site': 'same-site'}, 403, 'own page'),
        ({'Host': 'example.invalid'}, 403, 'not this viewer'),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_refused_clip_writes_nothing(viewer, folder, request_, status, reason):
    def files():
        return {path: path.lstat().st_size for path in folder.parent.rglob('*')}

    before = files()
    response = save(viewer, **{'name': 'out.lac', **request_})
    assert response.status == status
    assert reason in response.body.decode()
    assert files() == before
