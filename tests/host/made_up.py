"""Made-up traces of a small server."""

from random import Random

import polars as pl

from epitope.host.names import tables
from epitope.host.stretches import stretches
from epitope.host.traces import Traces
from epitope.sources.account import Account
from epitope.sources.inputs import Opener, expand

REQUESTS = (
    ["accept4", "read", "openat", "fstat", "read", "write", "close", "close"],
    ["accept4", "read", "write", "close"],
    ["poll", "getpid", "write"],
)
BREAK_IN = ["socket", "connect", "dup2", "dup2", "dup2", "setuid", "chmod", "ptrace"]
START = 1_700_000_000


def serving(seed, requests=30, deed=()):
    random = Random(seed)
    parts = [random.choice(REQUESTS) for _ in range(requests)]
    parts.insert(random.randrange(requests), deed)
    return [call for part in parts for call in part]


def number_of(call, architecture):
    return {name: number for number, name in tables()[architecture].names.items()}[call]


def as_audit(calls, pid=700, exe='"/usr/sbin/served"', node="", architecture="x86_64"):
    return "".join(
        f"{node and f'node={node} '}type=SYSCALL msg=audit({START + at}.250:{at}): "
        f"arch={tables()[architecture].audit_code} syscall={number_of(call, architecture)} success=yes exit=0 a0=3 "
        f'items=0 ppid=1 pid={pid} auid=1000 uid=0 tty=(none) ses=1 comm="served" exe={exe} key=(null)\n'
        for at, call in enumerate(calls)
    )


def as_adfa(calls):
    return "".join(f"{number_of(call, 'i386')} " for call in calls)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def opened(paths):
    account = Account()
    return expand(paths), Opener(account.warn, None), account


def read(paths):
    traces = Traces(*opened(paths))
    return pl.concat(stretches(traces)), traces


def processes(paths):
    return sorted(read(paths)[0].select("pid", "program", pl.col("calls").list.join(" ")).rows(), key=str)
