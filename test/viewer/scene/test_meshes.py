"""The shapes of a URDF, and which files it can have read."""

import os

import numpy as np
import pytest
from PIL import Image

from skelarm_recording.viewer.scene import meshes
from skelarm_recording.viewer.scene.robot_shapes import robot_shapes

trimesh = pytest.importorskip('trimesh')


def urdf(filename, collision=''):
    return f"""<robot><link name="a"><visual><geometry><mesh filename="{filename}"/></geometry>
    </visual>{collision}</link><link name="b"/><joint name="j" type="revolute">
    <origin xyz="0 2 0"/><parent link="a"/><child link="b"/></joint></robot>"""


def write_box(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    # In glTF, y is up.
    trimesh.creation.box((1, 3, 2) if path.suffix == '.glb' else (1, 2, 3)).export(path)


def extent(shapes):
    ((part,),) = shapes['meshes'].values()
    return pytest.approx(np.ptp(part['vertices'][part['faces'].ravel()], axis=0).tolist())


@pytest.mark.parametrize(
    ('filename', 'place'),
    [
        ('package://bot/meshes/a.STL', 'install/share/bot/meshes/a.STL'),
        ('package://bot/meshes/a.dae', 'src/bot/meshes/a.dae'),
        ('package://other/meshes/a.obj', 'src/bot/meshes/a.obj'),
        ('package://other/far/a.ply', 'src/bot/urdf/meshes/a.ply'),
        ('../assets/a.glb', 'src/bot/assets/a.glb'),
        ('file://ROOT/a.stl', 'a.stl'),
    ],
)
def test_a_mesh_is_found_and_read(tmp_path, monkeypatch, filename, place):
    monkeypatch.setenv('AMENT_PREFIX_PATH', f'{tmp_path}/none:{tmp_path}/install')
    (folder := tmp_path / 'src/bot/urdf').mkdir(parents=True)
    write_box(tmp_path / place)
    shapes = robot_shapes(urdf(filename.replace('ROOT', str(tmp_path))), folder)
    assert shapes['notes'] == []
    assert extent(shapes) == [1, 2, 3]
    assert [shape['kind'] for shape in shapes['links']['a']] == ['mesh']


def test_a_collada_file_is_scaled_by_its_unit(tmp_path):
    write_box(path := tmp_path / 'a.dae')
    unit = '<unit name="millimeter" meter="0.001"/></asset>'
    path.write_text(path.read_text().replace('</asset>', unit, 1))
    assert extent(robot_shapes(urdf('a.dae'), tmp_path)) == [0.001, 0.002, 0.003]


@pytest.mark.parametrize(
    ('picture', 'is_read'),
    [('a.png', True), ('../materials/a.png', True), ('../../a.png', False), ('a.key', False)],
)
def test_a_texture_is_read_only_if_it_is_a_picture_of_the_package(tmp_path, picture, is_read):
    folder = tmp_path / 'bot/meshes'
    for each in (folder, tmp_path / 'bot/materials'):
        each.mkdir(parents=True)
    Image.fromarray(np.uint8([[(255, 0, 0)], [(0, 0, 255)]])).save(folder / picture, 'PNG')
    (folder / 'a.mtl').write_text(f'newmtl red\nKd 1 0 0\nmap_Kd {picture}\n')
    corners = 'v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3'
    (folder / 'a.obj').write_text(f'mtllib a.mtl\nusemtl red\n{corners}')
    shapes = robot_shapes(urdf('a.obj'), folder)
    (part,) = shapes['meshes']['a.obj']
    if is_read:
        assert part['texture']['pixels'].tolist() == [[[0, 0, 255, 255]], [[255, 0, 0, 255]]]
        assert part['uv'].tolist() == [[0, 0], [1, 0], [0, 1]]
    else:
        assert part['texture'] is None
        assert part['colour'] == [1, 0, 0, 1]
        assert shapes['notes'] == [f'textures or materials are not found: {picture}']


@pytest.mark.parametrize(
    ('filename', 'cause'),
    [
        ('private.txt', 'not .stl, .dae, .obj, .ply or .glb'),
        ('link.stl', 'not found'),
        ('pipe.stl', 'not found'),
        ('absent.stl', 'not found'),
        ('https://robot.invalid/box.stl', 'nothing is downloaded'),
        ('large.stl', 'over 64 MiB'),
        ('bad.dae', 'damaged'),
        ('empty.stl', 'without triangles'),
    ],
)
def test_other_files_are_refused_and_stand_ins_drawn(tmp_path, filename, cause):
    write_box(tmp_path / 'box.stl')
    (tmp_path / 'private.txt').write_bytes((tmp_path / 'box.stl').read_bytes())
    (tmp_path / 'link.stl').symlink_to('private.txt')
    os.mkfifo(tmp_path / 'pipe.stl')
    for name in ('large.stl', 'empty.stl'):
        (tmp_path / name).touch()
    os.truncate(tmp_path / 'large.stl', meshes.MAX_FILE_BYTES + 1)
    (tmp_path / 'bad.dae').write_text('secret')
    ball = '<collision><geometry><sphere radius="1"/></geometry></collision>'
    shapes = robot_shapes(urdf(filename, ball), tmp_path)
    (note,) = shapes['notes']
    assert note.startswith(filename)
    assert cause in note
    assert shapes['meshes'] == {}
    ball, rod = shapes['links']['a']
    assert ball['scale'] == (2, 2, 2)
    assert rod['xyz'] == (0, 1, 0)
    assert rod['scale'][2] == 2


def test_primitives_have_their_size_origin_and_colour_and_a_bad_one_is_named():
    shapes = robot_shapes(
        """<robot><material name="red"><color rgba="1 0 0 1"/></material><link name="a">
        <visual><origin xyz="1 2 3" rpy="0 1 0"/><material name="red"/>
        <geometry><cylinder radius="0.5" length="4"/></geometry></visual>
        <visual><geometry><box size="1 inf 1"/></geometry></visual></link></robot>""",
        None,
    )
    (shape,) = shapes['links']['a']
    assert list(shape.values()) == ['cylinder', (1, 1, 4), (1, 2, 3), (0, 1, 0), (1, 0, 0, 1), '']
    assert shapes['notes'] == ['shapes are left out: link a: a <visual> has a size of over 1e+09']
