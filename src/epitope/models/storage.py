"""Models as one safetensors file: arrays, and a JSON manifest of what holds them. Loading runs no code from it."""

import hashlib
import json
from dataclasses import fields
from typing import Any, ClassVar, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from epitope.errors import EpitopeError

FORMAT, VERSION = "epitope-model", 1
# What a manifest that does not fit its arrays leads to.
DAMAGE = (safetensors.SafetensorError, LookupError, ValueError, TypeError, AttributeError, RecursionError)


class Stored:
    """A dataclass of arrays, JSON values and others like it. Its name and fields are part of the file format."""

    kinds: ClassVar[dict[str, type["Stored"]]] = {}
    noun: ClassVar[str] = "a part of a model"

    def __init_subclass__(cls) -> None:
        Stored.kinds[cls.__name__] = cls

    def check(self) -> None:
        """Raise one of `DAMAGE` if what was loaded cannot be used."""


Kind = TypeVar("Kind", bound=Stored)


def _digest(model: Any, arrays: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(model).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def to_bytes(root: Stored) -> bytes:
    arrays: dict[str, Any] = {}

    def described(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
            return {"$array": name}
        if isinstance(value, Stored):
            own = {each.name: described(getattr(value, each.name)) for each in fields(value)}  # type: ignore[arg-type]
            return {"$kind": type(value).__name__, **own}
        if isinstance(value, dict):
            return {"$pairs": [[key, described(each)] for key, each in value.items()]}
        if isinstance(value, list | tuple):
            return [described(each) for each in value]
        return value.item() if isinstance(value, np.generic) else value

    model = described(root)
    manifest = {"format": FORMAT, "version": VERSION, "sha256": _digest(model, arrays), "model": model}
    return safetensors.numpy.save(arrays, {"manifest": json.dumps(manifest)})


def from_bytes(content: bytes, name: object, *wanted: type[Kind]) -> Kind:
    def built(value: Any) -> Any:
        if isinstance(value, list):
            return [built(each) for each in value]
        if not isinstance(value, dict):
            return value
        if "$array" in value:
            return arrays[value["$array"]]
        if "$pairs" in value:
            return {key: built(each) for key, each in value["$pairs"]}
        stored = Stored.kinds[value["$kind"]](**{key: built(each) for key, each in value.items() if key != "$kind"})
        stored.check()
        return stored

    try:
        arrays = safetensors.numpy.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        manifest = json.loads(header["__metadata__"]["manifest"])
        if manifest["format"] == FORMAT and manifest["version"] > VERSION:
            raise EpitopeError(f"{name}: written by a newer Epitope (format {manifest['version']}); upgrade to use it")
        if manifest["sha256"] != _digest(manifest["model"], arrays):
            raise ValueError
        if manifest["model"]["$kind"] not in {kind.__name__ for kind in wanted}:
            raise EpitopeError(f"{name}: a model for another command; this one needs {wanted[0].noun}")
        return built(manifest["model"])
    except DAMAGE:
        raise EpitopeError(f"{name}: not an Epitope model, or a damaged one") from None
