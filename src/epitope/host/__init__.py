"""System-call traces enter; scores, incidents and windows of calls leave. Nothing here is stored.

A format reads calls, `traces` opens the inputs, `stretches` sorts the calls by process, and `model` scores those.
"""


def recognise(head: bytes) -> bool:
    """Whether a file that starts so can only be a trace."""
    from epitope.host.formats import FORMATS

    return any(each.is_certain(head) for each in FORMATS)
