"""Build one of the interface packages beside this file, with the real rosidl generators.

The ROS wheels have the generators but not all of the CMake packages that would drive them.
Run as ``python custom_msgs.py PREFIX [PACKAGE]``, with ROS's prefix on ``AMENT_PREFIX_PATH``.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
DEPENDENCIES = {
    'skelarm_test_msgs': ('std_msgs', 'builtin_interfaces'),
    'tf2_msgs': ('geometry_msgs', 'std_msgs', 'builtin_interfaces'),
    'rosbag2_interfaces': ('service_msgs', 'builtin_interfaces'),
}
TYPE_SUPPORTS = ('fastrtps_c', 'introspection_c')


def generate(package, ros, work):
    # The classes are used directly: the wheels register each one twice, which `rosidl` refuses.
    from rosidl_adapter.cli import TranslateMsgToIDL, TranslateSrvToIDL
    from rosidl_generator_c.cli import GenerateC
    from rosidl_generator_py.cli import GeneratePython
    from rosidl_typesupport_c.cli import GenerateCTypesupport
    from rosidl_typesupport_fastrtps_c.cli import GenerateFastRTPSCTypesupport
    from rosidl_typesupport_introspection_c.cli import GenerateIntrospectionCTypesupport

    includes = [ros / 'share' / name for name in DEPENDENCIES[package]]
    source = SOURCES / package
    files = []
    for kind, translator in (('msg', TranslateMsgToIDL), ('srv', TranslateSrvToIDL)):
        if paths := sorted(source.glob(f'{kind}/*.{kind}')):
            names = [f'{source}:{kind}/{path.name}' for path in paths]
            files += translator('idl').translate(package, names, includes, work / 'idl')
    given = (package, files, includes)
    output = work / package
    GenerateC('c').generate(*given, output)
    for path in list(output.glob('srv/detail/*__type_support.c')):
        path.rename(path.with_suffix('.events.c'))  # The last generator writes the same name.
    implementations = [f'rosidl_typesupport_{name}' for name in TYPE_SUPPORTS]
    GenerateCTypesupport('c', typesupport_implementations=implementations).generate(*given, output)
    GenerateFastRTPSCTypesupport('fastrtps').generate(*given, output)
    GenerateIntrospectionCTypesupport('introspection').generate(*given, output)
    python = GeneratePython('py', typesupport_implementations=['rosidl_typesupport_c'])
    python.generate(*given, work / 'python')


def units_of(work):
    """Return the files to compile. Headers take most of the time, so most are joined into two."""
    apart = sorted(work.rglob('*__description.c'))  # Their private names collide.
    joined = []
    for suffix in ('.cpp', '.c'):
        sources = sorted(set(work.rglob(f'*{suffix}')) - set(apart))
        joined.append(work / f'all{suffix}')
        joined[-1].write_text(''.join(f'#include "{path}"\n' for path in sources))
    return joined + apart


def compile_and_link(package, ros, work, module):
    import numpy

    headers = [work, sysconfig.get_path('include'), numpy.get_include(), ros / 'include']
    headers += [path for path in (ros / 'include').iterdir() if (path / path.name).is_dir()]

    def compile_one(source):
        compiler = 'cc' if source.suffix == '.c' else 'c++'
        flags = ['-c', '-fPIC', '-w', *(f'-I{folder}' for folder in headers)]
        subprocess.run([compiler, *flags, source, '-o', f'{source}.o'], check=True)
        return f'{source}.o'

    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(compile_one, units_of(work)))
    kinds = ['generator_c', 'generator_py', *(f'typesupport_{name}' for name in TYPE_SUPPORTS)]
    libraries = [f'-l{name}__rosidl_{kind}' for name in DEPENDENCIES[package] for kind in kinds]
    libraries += [f'-lrosidl_typesupport_{name}' for name in ('c', *TYPE_SUPPORTS)]
    libraries += ['-lrosidl_runtime_c', '-lrcutils', '-lfastcdr']

    def link(name, *inputs):
        search = [f'-L{ros / "lib"}', f'-Wl,-rpath,{ros / "lib"}:$ORIGIN,-soname,{name}']
        command = ['c++', '-shared', '-Wl,--no-as-needed', *inputs, *search, *libraries]
        subprocess.run([*command, '-o', module / name], check=True)
        return module / name

    # ROS opens each type support by its bare name. Loaded along with the Python module, they are
    # found with no change to LD_LIBRARY_PATH, which a running process could not make.
    names = [f'lib{package}__rosidl_typesupport_{name}.so' for name in TYPE_SUPPORTS]
    first = link(names[0], *objects)
    link(f'{package}_s__rosidl_typesupport_c.so', first, link(names[1], first))


def build(prefix, package='skelarm_test_msgs'):
    from ament_index_python import get_package_prefix

    ros = Path(get_package_prefix('std_msgs'))
    work = prefix / 'work'
    generate(package, ros, work)
    module = prefix / 'python' / package
    shutil.copytree(work / 'python', module, ignore=shutil.ignore_patterns('*.c'))
    (module / '__init__.py').touch()
    compile_and_link(package, ros, work, module)
    shutil.rmtree(work)
    shutil.copytree(SOURCES / package, prefix / 'share' / package)
    index = prefix / 'share' / 'ament_index' / 'resource_index' / 'packages'
    index.mkdir(parents=True)
    (index / package).touch()


def tf2_environment() -> dict[str, str]:
    """Return the variables that give a child ``tf2_msgs``."""
    return environment_with('tf2_msgs')


def environment_with(package: str) -> dict[str, str]:
    """Return the variables that give a child a package: none where it is installed.

    Elsewhere the first call builds it, under ``build/``.
    """
    # The folder of sources would be found too, as a namespace package, which has no origin.
    if getattr(importlib.util.find_spec(package), 'origin', None):
        return {}
    installation = zlib.crc32(f'{sys.prefix} {os.environ.get("ROS_DISTRO")}'.encode())
    prefix = SOURCES.parents[1] / 'build' / f'{package}-{installation:08x}'
    if not prefix.exists():
        prefix.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=prefix.parent) as folder:
            built = Path(folder, 'prefix')
            environment = os.environ | _extended(AMENT_PREFIX_PATH=Path(sys.prefix))
            command = [sys.executable, __file__, built, package]
            subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
            try:
                built.rename(prefix)
            except OSError:
                if not prefix.exists():  # Another process may have built it meanwhile.
                    raise
    return _extended(PYTHONPATH=prefix / 'python', AMENT_PREFIX_PATH=prefix)


def _extended(**folders: Path) -> dict[str, str]:
    return {
        name: os.pathsep.join(filter(None, [os.environ.get(name), str(folder)]))
        for name, folder in folders.items()
    }


if __name__ == '__main__':
    build(Path(sys.argv[1]), *sys.argv[2:])
