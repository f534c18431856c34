import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support.harness import import_values
from support.scenes import arm_recording, decoded, depth, mean_error, picture

from skelarm_recording import ParameterError
from skelarm_recording.cli.printing import progress
from skelarm_recording.formats.video_file import Mp4Writer
from skelarm_recording.messages.images.pixels import array_to_image
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import IMAGE
from skelarm_recording.messages.values import make_header
from skelarm_recording.writing.rewriting import save_archive
from skelarm_recording.writing.settings import RecorderSettings

pytest.importorskip('av')


@pytest.fixture(autouse=True)
def in_folder_with_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_archive(arm_recording(), tmp_path / 'run.lac')


def record_images(path, images, encoding):
    stamps = [10**9 + index * 10**8 for index in range(len(images))]
    messages = [
        ('/raw', stamp, {'header': make_header(stamp), **array_to_image(image, encoding)})
        for stamp, image in zip(stamps, images, strict=True)
    ]
    topics = [standard_topic('/raw', IMAGE)]
    import_values({'lac': path}, topics, messages, RecorderSettings(all=True))
    return path


def test_video_plays_every_image_at_the_cameras_own_rate(run_cli):
    assert run_cli('video', 'run.lac', 'cam') == (
        0,
        'run_cam.mp4: 5 images at 2.5 per second\n',
        '',
    )
    codec, times, frames = decoded('run_cam.mp4')
    assert codec == 'h264'
    assert times == pytest.approx([0, 0.4, 0.8, 1.2, 1.6])
    assert max(mean_error(frame, picture(index)) for index, frame in enumerate(frames)) < 3


def test_video_trims_and_takes_a_rate_and_a_depth_range(run_cli, tmp_path):
    flags = ('--start', 0.4, '--end', 1.2, '--fps', 10, '--range', 0, 2550, '-o', 'new/a:b')
    assert run_cli('video', 'run.lac', '/depth', *flags).code == 0
    _, times, frames = decoded(tmp_path / 'new' / 'a:b.mp4')
    assert times == pytest.approx([0, 0.1, 0.2])
    assert [frame.mean() for frame in frames] == pytest.approx([150, 200, 250], abs=3)


def test_a_bayer_camera_comes_out_in_colour(run_cli, tmp_path):
    mosaic = np.tile(np.array([[200, 100], [100, 30]], np.uint8), (8, 8))
    path = record_images(tmp_path / 'bayer.lac', [mosaic] * 2, 'bayer_rggb8')
    assert run_cli('video', path).code == run_cli('image', path).code == 0
    assert (np.array(Image.open('bayer_raw.png')) == [200, 100, 30]).all()
    assert mean_error(decoded('bayer_raw.mp4')[2][1], np.array([200, 100, 30])) < 3


def test_float_depth_shows_no_return_as_black_and_cannot_be_raw(run_cli, tmp_path):
    metres = np.array([[1, 3], [np.nan, 1.5]], np.float32)
    path = record_images(tmp_path / 'd.lac', [metres], '32FC1')
    assert run_cli('image', path).code == 0
    assert np.array(Image.open('d_raw.png'))[..., 0].tolist() == [[0, 255], [0, 64]]
    assert '32FC1' in run_cli('image', path, '--raw', '-o', 'x.png').err


def test_a_camera_that_changes_size_is_scaled_to_its_first(run_cli, tmp_path):
    path = record_images(tmp_path / 'a.lac', [picture(0), picture(1, 16, 24)], 'rgb8')
    assert run_cli('video', path).code == 0
    assert [frame.shape for frame in decoded('a_raw.mp4')[2]] == [(32, 48, 3)] * 2


@pytest.mark.parametrize(('flags', 'index'), [((), 4), (('--index', 1), 1), (('--time', 1), 2)])
def test_image_saves_the_chosen_picture_exactly(run_cli, flags, index):
    assert run_cli('image', 'run.lac', '/cam', *flags).code == 0
    np.testing.assert_array_equal(Image.open('run_cam.png'), picture(index))


def test_image_saves_all_depth_values_into_a_folder(run_cli, tmp_path):
    assert run_cli('image', 'run.lac', '/depth', '--all', '--raw').code == 0
    files = sorted((tmp_path / 'run_depth').iterdir())
    np.testing.assert_array_equal(
        [np.array(Image.open(x)) for x in files], [*map(depth, range(5))]
    )


@pytest.mark.parametrize(('verb', 'name'), [('video', 'a.mp4'), ('image', 'a.png')])
def test_a_file_is_replaced_only_with_force(run_cli, tmp_path, verb, name):
    (tmp_path / name).write_text('mine')
    assert '--force' in run_cli(verb, 'run.lac', 'cam', '-o', name).err
    assert (tmp_path / name).read_bytes() == b'mine'
    assert run_cli(verb, 'run.lac', 'cam', '-o', name, '--force').code == 0
    assert (tmp_path / name).stat().st_size > 100


@pytest.mark.parametrize(
    ('words', 'cause'),
    [
        ('video run.lac', 'name a camera of run.lac: /cam, /depth'),
        ('video run.lac typo', "no camera 'typo'"),
        ('video run.lac cam --start 9', 'from 0 to 1.6 s'),
        ('video run.lac cam --fps 0', 'frame rate'),
        ('video none.lac', 'no such file'),
        ('image run.lac cam --index 5', 'has 5 images'),
        ('image run.lac cam --time -1', 'starts at 0 s'),
        ('image run.lac depth --range 1 1', '--range'),
        ('image run.lac cam --frame map', '--frame is for scans'),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_file(run_cli, tmp_path, words, cause):
    code, _, err = run_cli(*words.split())
    assert code == 1, err
    assert cause in err, err
    assert err.count('\n') == 1, err
    assert [path.name for path in tmp_path.iterdir()] == ['run.lac']


def test_the_progress_bar_counts_on_a_terminal(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, 'stderr', terminal)
    assert list(progress('abc', 3, 'out.mp4')) == ['a', 'b', 'c']
    assert 'out.mp4: 100%|##########| 3/3' in terminal.getvalue()


def test_the_mp4_writer_refuses_a_picture_of_another_size_and_keeps_the_rest():
    with Mp4Writer('a.mp4', 30) as writer:
        writer.write(picture(0))
        with pytest.raises(ParameterError, match='picture 1 is 8x8, but the video is 48x32'):
            writer.write(picture(0, 8, 8))
    assert len(decoded('a.mp4')[2]) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ('module', 'words'),
    [
        ('rerun', 'convert noise.lac out.rrd'),
        ('h5py', 'convert noise.lac out.h5'),
        ('av', 'video noise.lac -o out.mp4'),
    ],
)
def test_an_export_that_runs_out_of_room_fails_in_one_line(tmp_path, module, words):
    pytest.importorskip(module)
    noise = np.random.default_rng(0).integers(0, 256, (8, 240, 320, 3), np.uint8)
    record_images(tmp_path / 'noise.lac', noise, 'rgb8')
    limited = ['sh', '-c', 'ulimit -f 200 && exec "$@"', 'sh', sys.executable, '-B']
    command = [*limited, '-m', 'skelarm_recording', *words.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1, done.stderr
    assert 'Traceback' not in done.stderr, done.stderr
    assert 'cannot write' in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ['noise.lac', 'run.lac']
