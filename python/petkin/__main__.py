import sys

from petkin.cli.main import main

sys.exit(main())
