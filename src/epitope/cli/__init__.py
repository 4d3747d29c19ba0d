"""The `epitope` command: a thin shell around the API. Heavy imports wait until a command needs them."""

import contextlib
import gc
import os
import sys


def main() -> None:
    # Importing the libraries makes millions of objects and no garbage.
    gc.set_threshold(1_000_000)
    sys.setswitchinterval(0.0005)  # the kernels' threads need the interpreter for a moment between batches
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # or big, sparsely used buffers are zeroed whole
    os.environ.setdefault("_RJEM_MALLOC_CONF", "muzzy_decay_ms:0,narenas:1")  # Polars reuses and returns more memory
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or idle BLAS threads spin on a core while we start

    from epitope.cli.app import app
    from epitope.cli.console import complain, show_log
    from epitope.errors import EpitopeError

    show_log()
    status = 0
    try:
        try:
            app(prog_name="epitope")
        finally:
            sys.stdout.flush()  # half a blocklist must not pass for a whole one
    except SystemExit as end:
        status = int(end.code or 0)
    except BrokenPipeError:
        status = 1
    except EpitopeError as error:
        complain(str(error))
        status = 2
    except OSError as error:
        complain(f"{error.filename or 'writing the output'}: {error.strerror or error}")
        status = 2
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    # Every file is closed by now. Taking the libraries apart would add a tenth of a second, or wait on an open pipe.
    os._exit(status)
