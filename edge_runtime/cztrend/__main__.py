"""Where the `cztrend` command begins."""

import os
import sys
from pathlib import Path

from cztrend.errors import CztrendError


def main() -> None:
    """Run the command line. A plain `cztrend run CONFIG` does without click, which would hold 1 MiB for months."""
    match sys.argv[1:]:
        case ["run", config] if os.path.isfile(config):  # noqa: PTH113  (which may raise)
            from cztrend.service.process import serve

            try:
                serve(Path(config))
            except CztrendError as error:
                sys.exit(f"Error: {error}")
            except KeyboardInterrupt:
                sys.exit("Aborted!")
        case _:
            from cztrend.cli.main import main as commands

            commands()


if __name__ == "__main__":
    main()
