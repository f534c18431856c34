"""Every example in the manual runs, and every link leads somewhere.

The shell and Python blocks of a page run in order, as one reader would run them: in a ROS domain
of their own, and in a folder that is also their home. It has 3 s of the demo robot in ``run.lac``
and ``run.sklog.npz``, and copies of ``examples/`` and ``config/``. ``cd`` and variables carry
over. Each command must exit with 0. In a ``console`` block, commands follow ``$``, and must print
the other lines; numbers may differ, and ``...`` stands for any text. ``ros2 recording`` is run as
``skelarm-recording``, and no other ``ros2`` command is available. ``view`` takes a free port.

HTML comments, each on a line of its own, tell the test what the prose tells the reader. These come
before a block:

``not run: REASON``
    CI cannot run it. Our verbs, flags, launch arguments and parameters in it are still checked.
``exits with: CODE``
    The exit code of its last command.
``stopped at: TEXT``
    A command that prints TEXT then gets Ctrl-C, as a viewer or a recorder needs.
``left running at: TEXT``
    A command that prints TEXT goes on, as in another terminal. So does one that ends in ``&``.
``saved as: PATH``
    The block is a file, and is not run.

These stand by themselves:

``unseen: COMMANDS``
    Shell commands, one to a line, which make what the page takes the reader to have.
``wait for: TEXT``
    Wait until the last command that was left running prints TEXT.
``Ctrl-C``
    End that command. The end of the page ends them all.
"""

import re
import shutil
from pathlib import Path

import pytest
from support.manual.pages import PYTHON_LANGUAGES, SHELL_LANGUAGES, commands_of, steps_of
from support.manual.session import Session

PROJECT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(PROJECT.glob('*.md')), *sorted(PROJECT.glob('docs/**/*.md'))]


def steps_to_run(page):
    return [step for step in steps_of(page.read_text()) if step.is_run]


def name_of(page):
    return str(page.relative_to(PROJECT))


@pytest.fixture
def follow(users_ros_domain, tmp_path, tmp_path_factory):
    """Give ``follow(name, steps)``, which runs a page's steps in `tmp_path`."""

    def run(name, steps):
        session = Session(name, tmp_path, tmp_path_factory.mktemp('session'), PROJECT)
        try:
            for step in steps:
                session.follow(step)
            session.finish()
        finally:
            session.close()

    return run


@pytest.mark.slow
@pytest.mark.parametrize('page', list(filter(steps_to_run, PAGES)), ids=name_of)
def test_the_examples_of_a_page_run(page, follow, demo_run, tmp_path):
    for name in ('run.lac', 'run.sklog.npz'):
        shutil.copy(demo_run / name, tmp_path)
    leftovers = shutil.ignore_patterns('build', 'install', 'log', '__pycache__')
    for name in ('examples', 'config'):
        shutil.copytree(PROJECT / name, tmp_path / name, ignore=leftovers)
    follow(name_of(page), steps_to_run(page))


def test_the_shell_and_python_share_a_folder_and_a_marked_block_is_not_run(follow, tmp_path):
    page = (
        '```sh\nmkdir a\ncd a\nword=one\n```\n'
        '<!-- not run: no robot -->\n```sh\nword=two\n```\n'
        '```sh\necho $word > first\n```\n'
        '```python\ntext = open("first").read()\n```\n'
        '- A list:\n  ```python\n  open("second", "w").write(text)\n  ```\n'
    )
    follow('page.md', [step for step in steps_of(page) if step.is_run])
    assert (tmp_path / 'a' / 'second').read_text() == 'one\n'


@pytest.mark.parametrize(
    ('page', 'complaint'),
    [
        ('```python\nx = 0\n```\n```python\n1 / x\n```', '"page.md", line 5'),
        ('```sh\ntrue\nfalse | cat\ntrue\n```', 'page.md:3'),
        ('```sh\nfalse && true\n```', 'exited with 1'),
        ('<!-- exits with: 1 -->\n```sh\ntrue\n```', 'exited with 0'),
        ('```console\n$ echo 12 runs\n3 rows\n```', 'did not print: 3 rows'),
        ('```sh\nros2 topic list\n```', 'CI has no ros2 topic'),
        ('<!-- not ran: no robot -->', 'is none of'),
    ],
)
def test_a_broken_example_fails(follow, page, complaint):
    with pytest.raises(AssertionError, match=complaint):
        follow('page.md', steps_of(page))


def test_every_python_block_compiles():
    for page in PAGES:
        for step in steps_of(page.read_text()):
            if step.kind in PYTHON_LANGUAGES:
                compile(step.text, f'{page}:{step.line}', 'exec')


@pytest.fixture
def check_command():
    pytest.importorskip('rclpy')
    from support.manual.declared import check_command

    return check_command


def test_commands_that_are_not_run_use_only_what_is_declared(check_command):
    for page in PAGES:
        for step in steps_of(page.read_text()):
            if step.kind in SHELL_LANGUAGES and 'not run' in step.marks:
                for command in commands_of(step):
                    print(f'{name_of(page)}:{command.line}')
                    check_command(command.words)


@pytest.mark.parametrize(
    'command',
    [
        'skelarm-recording info run.lac --colour',
        'make && ros2 recording replay run.lac',
        'ros2 launch skelarm_recording record.launch.py loop:=true',
        'ros2 launch skelarm_recording replay.launch.py',
        'ros2 run skelarm_recording playback --ros-args -p output:=run',
    ],
)
def test_what_is_not_declared_is_found(check_command, command):
    with pytest.raises(AssertionError):
        check_command(command.split())


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r'(?s)```.*?```|`[^`\n]*`', '', page.read_text())
        for target, anchor in re.findall(r'\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)', prose):
            file = page.parent / target if target else page
            if not file.exists() or (anchor and anchor not in anchors_of(file)):
                broken.append(f'{page.name}: {target}#{anchor}')
    assert not broken


def anchors_of(page):
    titles = re.findall(r'(?m)^#+ +(.*)', page.read_text())
    return {re.sub(r'[^\w\- ]', '', title.lower()).replace(' ', '-') for title in titles}
