"""Check that the installed package has every file of the checkout that is named."""

import sys
from pathlib import Path

import skelarm_recording
from skelarm_recording.ros.dds_profile import config_folder

checkout, prefix = Path(sys.argv[1]), Path(sys.prefix).resolve()
homes = {
    'skelarm_recording': Path(skelarm_recording.__file__).resolve().parent,
    'config': config_folder(),
    'launch': prefix / 'share' / 'skelarm_recording' / 'launch',
}
for name, home in homes.items():
    assert home and home.is_relative_to(prefix), f'{name} is found at {home}, outside {prefix}'
    files = [path.relative_to(checkout / name) for path in (checkout / name).rglob('*.*')]
    missing = [path for path in files if path.suffix != '.pyc' and not (home / path).exists()]
    assert files and not missing, f'not installed from {name}: {missing}'
