"""The entry point."""

import gc
import os
import sys


def main() -> None:
    # Imports make most of a run's objects and none of its garbage, so collecting only costs time.
    gc.set_threshold(200_000)
    if os.environ.get("SUDO_UID"):  # root's .pyc files would be left in the user's installation
        sys.dont_write_bytecode = True
    try:
        from gpumend.cli.main import run
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    gc.freeze()
    run()


if __name__ == "__main__":
    main()
