"""What pip installs and what rosdep installs must both be enough."""

import ast
import re
from xml.etree import ElementTree

import pytest

#: rosdep has no key for these. Each comes with the other package that is named.
BROUGHT_BY = {'tomli': 'build'}


@pytest.fixture
def rosdep_keys(project):
    """By the name on PyPI, the key of each package that CI takes as rosdep's."""
    pins = (project / '.ci' / 'humble-rosdep.txt').read_text()
    return dict(re.findall(r'^([\w-]+)==\S+ +# (\S+)$', pins, re.MULTILINE))


def required_by_pip(project):
    for node in ast.walk(ast.parse((project / 'setup.py').read_text())):
        if isinstance(node, ast.keyword) and node.arg == 'install_requires':
            return {re.match(r'[\w-]+', line)[0].lower() for line in ast.literal_eval(node.value)}


def test_rosdep_installs_whatever_pip_requires(project, rosdep_keys):
    packages = {BROUGHT_BY.get(name, name) for name in required_by_pip(project)}
    assert packages == set(rosdep_keys)


def test_ci_takes_as_rosdeps_just_the_packages_of_the_manifest(project, rosdep_keys):
    manifest = ElementTree.parse(project / 'package.xml')
    keys = {element.text for element in manifest.iter('exec_depend')}
    assert set(rosdep_keys.values()) == {key for key in keys if key.startswith('python3-')}
