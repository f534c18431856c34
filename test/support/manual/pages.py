"""The examples of a Markdown page, with the comments that tell the tests how to run them."""

import re
import shlex
import textwrap
from dataclasses import dataclass, field

SHELL_LANGUAGES = ('sh', 'bash', 'shell', 'console')
PYTHON_LANGUAGES = ('py', 'python')
#: Comments that say something of the block after them, and those that are steps by themselves.
MARKS = ('not run', 'exits with', 'stopped at', 'left running at', 'saved as')
STEPS = ('unseen', 'wait for', 'Ctrl-C')

_BLOCK_OR_COMMENT = re.compile(
    r'^(?P<indent> *)```(?P<language>\w*)[ \t]*\n(?P<code>.*?)^(?P=indent)```'
    r'|^ *<!-- *(?P<name>[^:]*?)(?::(?P<value>.*?))? *-->',
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Step:
    """A code block, whose `kind` is its language, or a comment that is one of `STEPS`."""

    kind: str
    text: str
    line: int
    marks: dict = field(default_factory=dict)

    @property
    def is_run(self):
        if 'not run' in self.marks:
            return False
        return 'saved as' in self.marks or self.kind in SHELL_LANGUAGES + PYTHON_LANGUAGES + STEPS


@dataclass
class Command:
    """A shell command, and the lines that the page shows it to print."""

    text: str
    line: int
    shown: list = field(default_factory=list)

    @property
    def words(self):
        return shlex.split(self.text.replace('\\\n', ''), comments=True)


def steps_of(page_text):
    """Return the blocks and steps of a page, in order."""
    steps = []
    marks = {}
    for match in _BLOCK_OR_COMMENT.finditer(page_text):
        line = page_text.count('\n', 0, match.start()) + 1
        name = match['name']
        value = (match['value'] or '').strip()
        if name is None:
            steps.append(Step(match['language'], textwrap.dedent(match['code']), line + 1, marks))
            marks = {}
        elif name in STEPS:
            steps.append(Step(name, value, line))
        else:
            assert name in MARKS, f'line {line}: {name!r} is none of {MARKS + STEPS}'
            assert value, f'line {line}: {name!r} needs a colon and a value'
            marks[name] = value
    return steps


def commands_of(step):
    """Return the commands of a shell block. In a `console` block they follow ``$``."""
    commands = []
    for number, line in enumerate(step.text.splitlines(), step.line):
        if commands and _is_unfinished(commands[-1]):
            commands[-1].text += '\n' + line
        elif step.kind == 'console' and not line.startswith('$ '):
            commands[-1].shown.append(line)
        elif line.strip() and not line.startswith('#'):
            commands.append(Command(line.removeprefix('$ '), number))
    return commands


def _is_unfinished(command):
    if command.text.endswith('\\'):
        return True
    words = command.words
    return words[0] in ('for', 'until', 'while') and 'done' not in words
