from setuptools import setup

NAME = 'arm_sweep'

setup(
    name=NAME,
    version='0.1.0',
    packages=[],
    data_files=[
        ('share/ament_index/resource_index/packages', [f'resource/{NAME}']),
        (f'share/{NAME}', ['package.xml']),
    ],
    # Without this, colcon test runs unittest.
    extras_require={'test': ['pytest']},
)
