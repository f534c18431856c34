"""Archives that are cut off, damaged or hostile."""

import contextlib
import gzip
import io
import json
import random
import re
import subprocess
import tarfile
import zlib

import numpy as np
import pytest
from support import golden
from support.harness import noise, same

from skelarm_recording import FormatError, RecordingWarning, open_recording
from skelarm_recording.formats.lac import cells
from skelarm_recording.formats.lac.arrays import dump_array, load_array
from skelarm_recording.formats.lac.builder import ArchiveBuilder
from skelarm_recording.formats.lac.manifest import Manifest
from skelarm_recording.formats.lac.progress import Progress
from skelarm_recording.messages.images.files import decode_picture, encode_picture
from skelarm_recording.messages.schema import parse_schema
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.writing.recovery.recover import recover

pytestmark = [
    pytest.mark.slow,
    pytest.mark.faults,
    pytest.mark.filterwarnings('ignore::UserWarning'),
]


@pytest.fixture(scope='module')
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp('whole')
    golden.record(folder)
    return folder / 'run.lac'


def contents(path):
    """Return every item that can be read, by a key that does not depend on the others."""
    found = {}
    with contextlib.suppress(FormatError), open_recording(path) as run:
        for number, row in zip(
            run.frame_numbers, run.to_dataframe().to_dict('records'), strict=True
        ):
            found.update({(number, name): value for name, value in row.items() if value == value})
        for name, table in run.tables.items():
            found.update({(name, row[0]): list(row) for row in table.rows()})
        for camera in run.cameras.values():
            for index in range(len(camera)):
                with contextlib.suppress(FormatError):
                    found[camera.row(index)['grayscale']] = camera[index]
        getattr(run, 'verify', int)()
        found['warned'] = bool(run.warnings)
    return found


def wrong(found, whole):
    return [key for key in found if key != 'warned' and not same(found[key], whole.get(key))]


def member_ends(packed):
    end = 0
    while end < len(packed):
        inflater = zlib.decompressobj(31)
        inflater.decompress(packed[end:])
        end = len(packed) - len(inflater.unused_data)
        yield end


def test_our_archive_cut_at_or_inside_any_member_gives_all_before_the_cut(archive, tmp_path):
    packed = archive.read_bytes()
    whole = contents(archive)
    kept = set()
    ends = list(member_ends(packed))
    for size in sorted({end + offset for end in ends for offset in (-9, 0, 15)})[:-2]:
        (tmp_path / 'cut.lac').write_bytes(packed[:size])
        found = contents(tmp_path / 'cut.lac')
        assert wrong(found, whole) == [], size
        assert found.get('warned', True), size
        assert found.keys() >= kept, f'a longer file gave less, at {size}'
        kept = set(found)
        intact = gzip.decompress(packed[: max([0, *(end for end in ends if end <= size)])])
        assert {name.decode() for name in re.findall(rb'/grayscale/([\w.-]+)', intact)} <= kept
    assert kept == whole.keys()


def test_a_flipped_bit_in_our_archive_is_never_returned_as_data(archive, tmp_path):
    packed = archive.read_bytes()
    whole = contents(archive)
    dice = random.Random(5)
    sizes = []
    for _ in range(120):
        damaged = bytearray(packed)
        damaged[dice.randrange(len(damaged))] ^= 1 << dice.randrange(8)
        (tmp_path / 'bad.lac').write_bytes(damaged)
        found = contents(tmp_path / 'bad.lac')
        assert wrong(found, whole) == []
        assert found.keys() == whole.keys() or found.get('warned', True)
        sizes.append(len(found))
    assert np.median(sizes) > 0.8 * len(whole)


def test_a_killed_lac_data_gives_back_its_images(shared, tmp_path, run_cli):
    original = shared / 'reference' / 'lac' / 'two_cameras_png.lac'
    packed = original.read_bytes()
    whole = contents(original)
    (tmp_path / 'killed.lac').write_bytes(packed[: len(packed) * 2 // 3])
    with pytest.warns(RecordingWarning, match=r'killed\.lac is cut off'):
        run = open_recording(tmp_path / 'killed.lac')
    found = contents(tmp_path / 'killed.lac')
    assert wrong(found, whole) == []
    assert len(found) > 6
    assert not run.metadata.complete
    assert list(run.camera('FrontLeft').frames[:3]) == [2, 4, 6]
    assert run.camera('FrontLeft').has_semantic
    assert run_cli('recover', tmp_path / 'killed.lac').code == 0
    assert contents(tmp_path / 'killed-recovered.lac').keys() == found.keys()


def test_a_flipped_bit_in_lac_datas_archive_is_never_returned_as_data(shared, tmp_path):
    dice = random.Random(6)
    for name in ('two_cameras_png', 'one_camera_jpg', 'no_cameras'):
        original = shared / 'reference' / 'lac' / f'{name}.lac'
        packed = original.read_bytes()
        whole = contents(original)
        for trial in range(40):
            damaged = bytearray(packed)
            damaged[-1 - dice.randrange(min(len(packed), 1500 if trial % 2 else 10**9))] ^= 4
            (tmp_path / 'bad.lac').write_bytes(damaged)
            assert wrong(contents(tmp_path / 'bad.lac'), whole) == []


def mutated(content, dice):
    damaged = bytearray(content)
    for _ in range(dice.randint(1, 3)):
        start = dice.randrange(len(damaged) + 1)
        piece = dice.choice(
            [b'', b'"', b',', b'\n', b'-', b'9' * 20, b'[', b'null', b'.', dice.randbytes(1)]
        )
        damaged[start : start + dice.choice([0, 1, 1, 8])] = piece
    return bytes(damaged)


def test_fuzzed_members_give_data_or_a_format_error(archive, tmp_path, run_cli):
    subprocess.run(['tar', '-xzf', archive, '-C', tmp_path], check=True)
    paths = sorted(p for p in tmp_path.rglob('*') if p.is_file())
    dice = random.Random(7)
    codes = set()
    texts = [path for path in paths if path.suffix in ('.csv', '.json', '.toml')]
    for _ in range(150):
        path = dice.choice([*paths, *texts * 3])
        original = path.read_bytes()
        path.write_bytes(mutated(original, dice))
        contents(tmp_path)
        with contextlib.suppress(FormatError):
            [message.values for message in open_recording(tmp_path).messages()]
        codes.add(run_cli('info', tmp_path).code)
        path.write_bytes(original)
    assert codes == {0, 1}


def test_a_manifest_with_any_value_of_the_wrong_type_gives_data_or_a_format_error(
    archive, tmp_path, run_cli
):
    subprocess.run(['tar', '-xzf', archive, '-C', tmp_path], check=True)
    path = tmp_path / 'skelarm_recording' / 'manifest.json'
    dice = random.Random(8)
    original = path.read_text()
    for _ in range(200):
        parent = manifest = json.loads(original)
        key = dice.choice(['health', 'tables', 'channels', 'topics', dice.choice(list(manifest))])
        while isinstance(parent[key], dict | list) and parent[key] and dice.random() < 0.8:
            parent = parent[key]
            key = dice.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        parent[key] = dice.choice([None, -1, 1e300, 2**70, 'x', [], [[]], {}, {'a': 1}, True])
        path.write_text(json.dumps(manifest))
        assert run_cli('info', tmp_path).code in (0, 1)
        assert 'unexpected' not in run_cli('check', tmp_path, '--min-rate=1', '--max-gap=1').out


@pytest.mark.parametrize(
    ('parse', 'sample'),
    [
        (cells.split_rows, b'1,"a ""b""\n",nan,\n2,"",True,"[1,2]"\n'),
        (load_array, dump_array(np.zeros(3, [('x', '<f4'), ('y', '>i2')]))),
        (load_array, dump_array(np.zeros((2, 2)))),
        *((decode_picture, encode_picture(noise(0, (3, 3), kind), 90)[1]) for kind in 'BHhf'),
        (
            lambda text: parse_schema('a/B', text.decode('latin-1')),
            golden.REPORT.definition.replace('demo_msgs', 'a').encode(),
        ),
    ],
)
def test_each_parser_survives_a_fuzz(parse, sample):
    dice = random.Random(9)
    refused = 0
    parse(sample)
    for _ in range(400):
        try:
            parse(mutated(sample, dice))
        except FormatError:
            refused += 1
    assert refused > 10


def packed_tar(path, members):
    with tarfile.open(path, 'w:gz') as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type = tarfile.SYMTYPE
                info.linkname = content
                tar.addfile(info)
            else:
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))


def test_names_and_links_in_an_archive_lead_nowhere(tmp_path):
    (tmp_path / 'secret.png').write_bytes(encode_picture(noise(0))[1])
    (inner := tmp_path / 'inner').mkdir()
    members = {
        'frames.csv': b'frame\n1\n',
        '../escaped.csv': b'frame\n1\n',
        'custom/link.csv': str(tmp_path / 'secret.png'),
        'cameras/c/c_frames.csv': b'frame,grayscale\n1,../../../../secret.png\n',
    }
    packed_tar(inner / 'x.lac', members)
    (inner / 'u' / 'cameras' / 'c' / 'grayscale').mkdir(parents=True)
    for name in ('frames.csv', 'cameras/c/c_frames.csv'):
        (inner / 'u' / name).write_bytes(members[name])
    before = sorted(tmp_path.rglob('*'))
    for path in (inner / 'x.lac', inner / 'u'):
        run = open_recording(path)
        assert run.tables == {}
        with pytest.raises(FormatError, match='missing'):
            run.camera('c')[0]
    assert sorted(tmp_path.rglob('*')) == before


def test_an_unfinished_archive_cannot_name_files_outside_its_folder(tmp_path):
    folder = tmp_path / 'in' / 'run.unfinished'
    folder.mkdir(parents=True)
    with contextlib.closing(ArchiveBuilder(folder / 'archive', tmp_path)) as archive:
        archive.describe(Manifest(Metadata()).to_dict())
        archive.commit(Progress(), {'lac': '../escaped.lac'})
    with pytest.raises(FormatError, match='outside'):
        recover(folder)


def test_a_pickle_is_refused():
    content = io.BytesIO()
    np.save(content, np.array(['text'], dtype=object))
    with pytest.raises(FormatError, match='Python objects'):
        load_array(content.getvalue())


def test_input_past_a_limit_is_refused(tmp_path):
    def header(name, size):
        info = tarfile.TarInfo(name)
        info.size = size
        return gzip.compress(info.tobuf())

    (tmp_path / 'huge.lac').write_bytes(header('cameras/c/grayscale/a.png', 1 << 31))
    (tmp_path / 'bomb.lac').write_bytes(
        header('frames.csv', 1 << 40) + gzip.compress(bytes(1 << 24)) * 500
    )
    packed_tar(tmp_path / 'deep.lac', {'skelarm_recording/manifest.json': b'[' * 100_000})
    for name, cause in {'huge': 'over the limit', 'bomb': '500 times', 'deep': 'not JSON'}.items():
        with pytest.raises(FormatError, match=f'{name}.lac.*{cause}'):
            open_recording(tmp_path / f'{name}.lac')
    with pytest.raises(FormatError, match='nests more than'):
        parse_schema('a/B', 'B inner')
