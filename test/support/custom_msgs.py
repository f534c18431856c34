"""Build ``skelarm_test_msgs`` with the real rosidl generators and a compiler.

The ROS wheels have the generators but not all of the CMake packages that would drive them.
Run as ``python custom_msgs.py PREFIX``, with ROS's prefix on ``AMENT_PREFIX_PATH``.
"""

import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PACKAGE = 'skelarm_test_msgs'
SOURCE = Path(__file__).parent / PACKAGE
DEPENDENCIES = ('std_msgs', 'builtin_interfaces')
TYPE_SUPPORTS = ('fastrtps_c', 'introspection_c')


def generate(ros, work):
    # The classes are used directly: the wheels register each one twice, which `rosidl` refuses.
    from rosidl_adapter.cli import TranslateMsgToIDL
    from rosidl_generator_c.cli import GenerateC
    from rosidl_generator_py.cli import GeneratePython
    from rosidl_typesupport_c.cli import GenerateCTypesupport
    from rosidl_typesupport_fastrtps_c.cli import GenerateFastRTPSCTypesupport
    from rosidl_typesupport_introspection_c.cli import GenerateIntrospectionCTypesupport

    includes = [ros / 'share' / name for name in DEPENDENCIES]
    messages = [f'{SOURCE}:msg/{path.name}' for path in sorted(SOURCE.glob('msg/*.msg'))]
    files = TranslateMsgToIDL('idl').translate(PACKAGE, messages, includes, work / 'idl')
    given, output = (PACKAGE, files, includes), work / PACKAGE
    GenerateC('c').generate(*given, output)
    implementations = [f'rosidl_typesupport_{name}' for name in TYPE_SUPPORTS]
    GenerateCTypesupport('c', typesupport_implementations=implementations).generate(*given, output)
    GenerateFastRTPSCTypesupport('fastrtps').generate(*given, output)
    GenerateIntrospectionCTypesupport('introspection').generate(*given, output)
    python = GeneratePython('py', typesupport_implementations=['rosidl_typesupport_c'])
    python.generate(*given, work / 'python')


def compile_and_link(ros, work, package):
    import numpy

    headers = [work, sysconfig.get_path('include'), numpy.get_include(), ros / 'include']
    headers += [path for path in (ros / 'include').iterdir() if (path / path.name).is_dir()]

    def compile_one(source):
        compiler = 'cc' if source.suffix == '.c' else 'c++'
        flags = ['-c', '-fPIC', '-w', *(f'-I{folder}' for folder in headers)]
        subprocess.run([compiler, *flags, source, '-o', f'{source}.o'], check=True)
        return f'{source}.o'

    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(compile_one, [*work.rglob('*.c'), *work.rglob('*.cpp')]))
    kinds = ['generator_c', 'generator_py', *(f'typesupport_{name}' for name in TYPE_SUPPORTS)]
    libraries = [f'-l{name}__rosidl_{kind}' for name in DEPENDENCIES for kind in kinds]
    libraries += [f'-lrosidl_typesupport_{name}' for name in ('c', *TYPE_SUPPORTS)]
    libraries += ['-lrosidl_runtime_c', '-lrcutils', '-lfastcdr']

    def link(name, *inputs):
        search = [f'-L{ros / "lib"}', f'-Wl,-rpath,{ros / "lib"}:$ORIGIN,-soname,{name}']
        command = ['c++', '-shared', '-Wl,--no-as-needed', *inputs, *search, *libraries]
        subprocess.run([*command, '-o', package / name], check=True)
        return package / name

    # ROS opens each type support by its bare name. Loaded along with the Python module, they are
    # found with no change to LD_LIBRARY_PATH, which a running process could not make.
    names = [f'lib{PACKAGE}__rosidl_typesupport_{name}.so' for name in TYPE_SUPPORTS]
    first = link(names[0], *objects)
    link(f'{PACKAGE}_s__rosidl_typesupport_c.so', first, link(names[1], first))


def build(prefix):
    from ament_index_python import get_package_prefix

    ros, work = Path(get_package_prefix('std_msgs')), prefix / 'work'
    generate(ros, work)
    package = prefix / 'python' / PACKAGE
    shutil.copytree(work / 'python', package, ignore=shutil.ignore_patterns('*.c'))
    (package / '__init__.py').touch()
    compile_and_link(ros, work, package)
    shutil.rmtree(work)
    shutil.copytree(SOURCE, prefix / 'share' / PACKAGE)
    index = prefix / 'share' / 'ament_index' / 'resource_index' / 'packages'
    index.mkdir(parents=True)
    (index / PACKAGE).touch()


if __name__ == '__main__':
    build(Path(sys.argv[1]))
