"""Reading a signature that another machine sent."""

import json
from dataclasses import replace
from typing import Any

from polars.exceptions import PolarsError

from epitope.detect.signatures import Signature
from epitope.errors import EpitopeError
from epitope.flows.schema import FLOW_SCHEMA
from epitope.healing.cover import MOST_FLOWS_ASKED
from epitope.healing.exchange import from_table
from epitope.incidents.terms import Severity
from epitope.store.incidents import CALL_WINDOWS

LARGEST = 8000
SCHEMAS = {"flows": FLOW_SCHEMA, "calls": CALL_WINDOWS}


def received_signature(table: dict[str, Any], origin: str) -> Signature:
    """Flows that it matches skip the later stages. So it must alert as a learned one does, or it would hide them."""
    try:
        if len(json.dumps(table)) > LARGEST:
            raise ValueError(f"it is longer than {LARGEST:,} characters")
        signature = from_table(table, origin)
        if signature.subject in SCHEMAS:  # or one that cannot be run would stop every sensor's sync
            SCHEMAS[signature.subject].to_frame().clear(1).filter(signature.matches())
    except (ValueError, TypeError, OverflowError, PolarsError) as error:
        raise EpitopeError(f"a signature cannot be read: {str(error).splitlines()[0]}") from None
    severity = max(signature.severity, Severity.HIGH, key=lambda each: each.rank)
    return replace(signature, least_flows=min(signature.least_flows, MOST_FLOWS_ASKED), severity=severity)
