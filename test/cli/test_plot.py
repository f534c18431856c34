from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from support.plotted import URDF, lift_run, make_run

from skelarm_recording.formats.sklog import write_sklog

pytest.importorskip('matplotlib')


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sklog(lift_run(), tmp_path / 'run.sklog.npz')


def texts(path):
    return {each.text for each in ElementTree.parse(path).iterfind('.//{*}text')}


@pytest.mark.slow
def test_a_figure_names_its_groups_units_limits_reference_and_gaps(run_cli, tmp_path):
    write_sklog(lift_run(80, 0.05), tmp_path / 'other.sklog.npz')
    done = run_cli('plot', 'run.sklog.npz', '--compare', 'other.sklog.npz', '-o', 'out.SVG')
    assert done == (0, 'out.SVG\n', '')
    assert texts('out.SVG') >= {
        *('Torso', 'm', 'Arms', 'rad', 'Joint torques', 'N', 'Nm', 'shoulder', 'time (s)'),
        *('other.sklog.npz', 'limit', 'past a limit', 'no data', 'part 2'),
    }


@pytest.mark.slow
def test_a_spike_of_one_sample_in_an_hour_is_drawn_and_a_gap_is_not(run_cli, tmp_path):
    values = np.zeros(360_000)
    values[90_000] = 1
    values[180_000:216_000] = np.nan
    write_sklog(make_run(np.arange(360_000) / 100, {'a': values}), tmp_path / 'hour.sklog.npz')
    assert run_cli('plot', 'hour.sklog.npz', '-o', 'out.png').code == 0
    red, _, blue = np.asarray(Image.open('out.png').convert('RGB'), int).transpose(2, 0, 1)
    line = blue - red > 100
    baseline = np.flatnonzero(line[line.sum(1).argmax()])
    left = baseline[0]
    width = baseline[-1] - baseline[0]
    assert (line.sum(0).argmax() - left) / width == pytest.approx(0.25, abs=0.01)
    assert line.sum(0).max() > 200
    assert not line[:, left + int(0.51 * width) : left + int(0.59 * width)].any()


@pytest.mark.slow
def test_channels_span_robot_and_feet_can_be_chosen(run_cli, tmp_path):
    (tmp_path / 'tight.urdf').write_text(URDF.replace('upper="0.5"', 'upper="0.3"'))
    flags = ['--channels', 'TORSO', 'foot_*', '--feet', 'tool_link', '--end', 20]
    assert run_cli('plot', 'run.sklog.npz', *flags, '-o', 'a.svg').code == 0
    assert {'Torso', 'Feet (sole height)'} <= texts('a.svg')
    assert not {'Arms', 'no data', 'past a limit'} & texts('a.svg')
    run_cli('plot', 'run.sklog.npz', *flags, '--robot-file', 'tight.urdf', '-o', 'b.svg')
    assert 'past a limit' in texts('b.svg')


@pytest.mark.slow
def test_names_are_drawn_as_typed_even_for_a_single_frame(run_cli, tmp_path):
    run = make_run([0], {r'$\bad{$ <b>': [1], '_hidden': [2]})
    write_sklog(run, tmp_path / 'odd.sklog.npz')
    assert run_cli('plot', 'odd.sklog.npz', '-o', 'out.svg') == (0, 'out.svg\n', '')
    assert {r'$\bad{$ <b>', '\u200b_hidden'} <= texts('out.svg')


@pytest.mark.slow
def test_an_existing_figure_is_replaced_only_when_forced(run_cli, tmp_path):
    (tmp_path / 'out.pdf').write_text('mine')
    words = ('plot', 'run.sklog.npz', '--channels', 'elbow', '-o', 'out.pdf')
    assert run_cli(*words).code == 1
    assert (tmp_path / 'out.pdf').read_text() == 'mine'
    assert run_cli(*words, '--force').code == 0
    assert (tmp_path / 'out.pdf').read_bytes().startswith(b'%PDF')


@pytest.mark.parametrize(
    ('words', 'cause'),
    [
        (['-o', 'out.gif'], '.png, .svg or .pdf'),
        (['--channels', 'knee'], "no channel matches 'knee'; the groups are Torso, Arms"),
        (['--start', '200'], 'runs from 0 s to 99.99 s'),
        (['--start', 'nan'], 'runs from'),
        (['--start', '61', '--end', '62', '--channels', 'arms'], 'hold no values'),
        (['--compare', 'absent.lac'], 'absent.lac'),
        (['--robot-file', 'absent.urdf'], 'absent.urdf'),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(run_cli, tmp_path, words, cause):
    code, _, err = run_cli('plot', 'run.sklog.npz', '-o', 'out.png', *words)
    assert code == 1, err
    assert cause in err, err
    assert [path.name for path in tmp_path.iterdir()] == ['run.sklog.npz']


@pytest.fixture
def own_fonts_only(monkeypatch):
    """Of matplotlib's own fonts, STIX has the one kana \u306e, and none has a kanji."""
    from matplotlib import font_manager, get_data_path

    own = [f for f in font_manager.fontManager.ttflist if f.fname.startswith(get_data_path())]
    monkeypatch.setattr(font_manager.fontManager, 'ttflist', own)
    monkeypatch.setattr(font_manager, 'findSystemFonts', list)


def plot_named(run_cli, name, output):
    write_sklog(make_run(np.arange(3.0), {name: np.arange(3.0)}), Path('named.sklog.npz'))
    return run_cli('plot', 'named.sklog.npz', '-o', output, '--force')


@pytest.mark.slow
def test_a_letter_is_drawn_in_a_font_that_has_it(run_cli, own_fonts_only):
    assert plot_named(run_cli, '\u306e', 'out.pdf') == (0, 'out.pdf\n', '')
    assert b'STIX' in Path('out.pdf').read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(('output', 'count'), [('out.png', 1), ('out.pdf', 1), ('out.svg', 0)])
def test_letters_that_no_font_has_get_one_warning(run_cli, own_fonts_only, output, count):
    code, _, err = plot_named(run_cli, '\u8098\u306e\u89d2', output)
    assert code == 0
    assert err.count('\n') == count
    assert err.count('no installed font has \u8098\u89d2,') == count
