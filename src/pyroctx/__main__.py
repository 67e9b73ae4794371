import sys

from pyroctx.cli import main

sys.exit(main())
