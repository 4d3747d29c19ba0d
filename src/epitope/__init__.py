"""Epitope, a hybrid, self-healing intrusion detection system. docs/python.md describes this API.

Names are imported on first use, so that a command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from epitope.api.flows import read_flows as read_flows
    from epitope.api.flows import write_flows as write_flows
    from epitope.api.host import learn_host as learn_host
    from epitope.api.host import score_host as score_host
    from epitope.api.learn import learn as learn
    from epitope.api.models import evaluate as evaluate
    from epitope.api.models import evaluate_healing as evaluate_healing
    from epitope.api.models import train as train
    from epitope.api.rules import load_rules as load_rules
    from epitope.api.rules import update_rules as update_rules
    from epitope.api.scan import scan as scan
    from epitope.api.score import score as score
    from epitope.api.signatures import export_signatures as export_signatures
    from epitope.api.signatures import import_signatures as import_signatures
    from epitope.api.signatures import learn_signatures as learn_signatures
    from epitope.api.state import State as State
    from epitope.detect.signatures import Signature as Signature
    from epitope.errors import EpitopeError as EpitopeError
    from epitope.incidents.model import Incident as Incident
    from epitope.incidents.suppression import Suppression as Suppression
    from epitope.incidents.terms import Kind as Kind
    from epitope.incidents.terms import Severity as Severity
    from epitope.incidents.terms import Stage as Stage
    from epitope.outputs.result import ScanResult as ScanResult
    from epitope.settings import Settings as Settings
    from epitope.settings import load_settings as load_settings

_MODULES = {
    "api.flows": ("read_flows", "write_flows"),
    "api.models": ("evaluate", "evaluate_healing", "train"),
    "api.signatures": ("export_signatures", "import_signatures", "learn_signatures"),
    "api.score": ("score",),
    "api.host": ("learn_host", "score_host"),
    "api.learn": ("learn",),
    "api.rules": ("load_rules", "update_rules"),
    "api.scan": ("scan",),
    "api.state": ("State",),
    "detect.signatures": ("Signature",),
    "errors": ("EpitopeError",),
    "incidents.model": ("Incident",),
    "incidents.terms": ("Kind", "Severity", "Stage"),
    "incidents.suppression": ("Suppression",),
    "outputs.result": ("ScanResult",),
    "settings": ("Settings", "load_settings"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"epitope.{module}"), name)
    raise AttributeError(f"module 'epitope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [name for names in _MODULES.values() for name in names]
