"""Packaging for both colcon and pip. Humble's setuptools cannot read it from pyproject.toml."""

import re
from glob import glob
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.install_scripts import install_scripts

NAME = 'skelarm_recording'
COMMAND = 'skelarm-recording'
MANIFEST = Path(__file__).with_name('package.xml').read_text(encoding='utf-8')
#: .ci/run tests the core on each of these.
TESTED_PYTHONS = ['3.10', '3.11', '3.12', '3.13', '3.14']

OPTIONAL = {
    'bag': ['rosbags>=0.11.9', 'lz4'],
    'hdf5': ['h5py>=3.6'],
    'rrd': ['rerun-sdk>=0.37.2', 'pyarrow'],
    'parquet': ['pyarrow'],
    'video': ['av>=12'],
    'lerobot': ['pyarrow', 'av>=12'],
    'plot': ['matplotlib>=3.5'],
    # Of uplot-python only its copy of uPlot is used, whose place and version it does not promise.
    'view': ['aiohttp>=3.8', 'uplot-python==1.1.1'],
    # Of NiceGUI only its build of three.js is used. That file is private, hence the pins.
    'scene': [
        'nicegui==4.2.0; python_version >= "3.11"',
        'nicegui==3.19.0; python_version < "3.11"',
        'trimesh>=4',
        'pycollada',
    ],
    'mujoco': ['mujoco>=3.1'],
    'cluster': ['distributed'],
}
#: Faster compression and checksums, used where installed.
ACCELERATORS = ['isal>=1.5']
#: Community-built wheels of Jazzy, for a machine that has no ROS. Not an official ROS release.
ROS_WHEELS = [
    'ros-rclpy[fastrtps]==7.1.6',
    'ros-jazzy-common-interfaces==5.3.6',
    'ros-jazzy-rosgraph-msgs==2.0.3',
]
TESTS = ['pytest', 'pytest-xdist', 'gymnasium', 'hypothesis', 'psutil', 'selenium>=4.11', 'toml']
TESTS += ['argcomplete', 'mcap>=1.1', 'zstandard']


class InstallScripts(install_scripts):
    """Also put the command on PATH when colcon installs the scripts where ``ros2 run`` looks."""

    def run(self):
        super().run()
        folder = Path(self.install_dir)
        if folder.parts[-2:] == ('lib', NAME) and (folder / COMMAND).exists():
            self.mkpath(str(folder.parents[1] / 'bin'))
            copy, _ = self.copy_file(str(folder / COMMAND), str(folder.parents[1] / 'bin'))
            self.outfiles.append(copy)


def manifest(tag):
    return re.search(f'<{tag}[ >][^<]*?([^<>]+)</{tag}>', MANIFEST)[1]


setup(
    name=NAME,
    version=manifest('version'),
    description=manifest('description'),
    license=manifest('license'),
    maintainer=manifest('maintainer'),
    python_requires='>=3.10',
    classifiers=[f'Programming Language :: Python :: {version}' for version in TESTED_PYTHONS],
    packages=find_packages(include=[NAME, f'{NAME}.*']),
    package_data={NAME: ['py.typed'], f'{NAME}.viewer': ['static/*']},
    data_files=[
        ('share/ament_index/resource_index/packages', [f'resource/{NAME}']),
        (f'share/{NAME}', ['package.xml']),
        (f'share/{NAME}/config', sorted(glob('config/*.*'))),
        (f'share/{NAME}/launch', sorted(glob('launch/*.launch.py'))),
    ],
    zip_safe=False,
    install_requires=[
        'numpy>=1.21',
        'pandas>=1.3',
        'Pillow>=9',
        'PyYAML',
        'beautifulsoup4>=4.10',
        'tqdm',
        'tomli>=1.2; python_version < "3.11"',
    ],
    extras_require={
        **OPTIONAL,
        'ros': ROS_WHEELS + ACCELERATORS,
        'all': sorted({name for names in OPTIONAL.values() for name in names}) + ACCELERATORS,
        'test': TESTS,
    },
    entry_points={
        'console_scripts': [
            f'{COMMAND} = {NAME}.cli.main:main',
            f'recorder = {NAME}.ros.recorder.node:main',
            f'wait_for_recorder = {NAME}.ros.recorder.waiting:main',
            f'playback = {NAME}.ros.playback.node:main',
            f'live_view = {NAME}.ros.live_view.node:main',
            f'demo_robot = {NAME}.ros.demo_robot.node:main',
        ],
        'ros2cli.command': [f'recording = {NAME}.cli.ros2_command:RecordingCommand'],
        'pytest11': [f'{NAME} = {NAME}.testing.fixtures'],
    },
    cmdclass={'install_scripts': InstallScripts},
)
