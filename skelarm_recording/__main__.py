"""``python -m skelarm_recording VERB``."""

import sys

from skelarm_recording.cli.main import main

if __name__ == '__main__':
    sys.exit(main())
