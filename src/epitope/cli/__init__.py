"""The `epitope` command: a thin shell around the API. Heavy imports wait until a command needs them."""

import gc
import os
import sys


def main() -> None:
    # Importing the libraries makes millions of objects and no garbage.
    gc.set_threshold(1_000_000)
    sys.setswitchinterval(0.0005)  # the kernels' threads need the interpreter for a moment between batches
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or idle BLAS threads spin on a core while we start

    from epitope.cli.app import app
    from epitope.cli.console import complain, show_log
    from epitope.errors import EpitopeError

    show_log()
    try:
        app(prog_name="epitope")
    except EpitopeError as error:
        complain(str(error))
        sys.exit(2)
    finally:
        gc.freeze()
