"""Set up the process of `cztrend run`."""

import contextlib
import ctypes
import gc
import os
import signal
from pathlib import Path

from cztrend.errors import own_errors
from cztrend.service.systemd import start_logging


@own_errors()
def serve(config: Path) -> None:
    """Serve the furnace that this configuration describes, until SIGTERM or SIGINT."""
    # The matrices are tiny. A pool of BLAS threads would only cost memory and start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a reload while we start must not end us
    from cztrend.config.schema import load_config
    from cztrend.service.loop import Service

    start_logging()
    service = Service(load_config(config))
    gc.freeze()  # what is loaded by now lives for ever; do not scan it again and again
    with contextlib.suppress(AttributeError, OSError, TypeError):  # only glibc has this, and only it needs it
        ctypes.CDLL(None).malloc_trim(0)  # give back what loading the model needed
    service.run()
