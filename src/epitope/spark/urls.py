"""Inputs and outputs on any of Spark's file systems. Python cannot read those, so they are copied via scratch."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from epitope.errors import EpitopeError
from epitope.files import is_url
from epitope.spark.cluster import Cluster, connected, fresh_folder

Command = TypeVar("Command", bound=Callable[..., Any])


class _Transfers:
    def __init__(self, cluster: Cluster) -> None:
        context = cluster.session.sparkContext
        self._path, self._settings = context._jvm.org.apache.hadoop.fs.Path, context._jsc.hadoopConfiguration()
        self._scratch, self._outputs = cluster.scratch, dict[Path, str]()
        self.urls: dict[str, str] = {}  # by the place that stands in for each

    def _open(self, url: str) -> tuple[Any, Any]:
        remote = self._path(url)
        return remote.getFileSystem(self._settings), remote

    def _stand_in(self, remote: Any) -> Path:
        local = fresh_folder(self._scratch) / (remote.getName() or "root")
        self.urls[str(local)] = remote.toString()
        return local

    def fetch(self, url: str) -> list[Path]:
        """A URL may hold a pattern."""
        system, pattern = self._open(url)
        found = {self._stand_in(each.getPath()): each.getPath() for each in system.globStatus(pattern) or ()}
        if not found:
            raise EpitopeError(f"{url}: no such file or folder")
        for local, remote in found.items():
            system.copyToLocalFile(False, remote, self._path(str(local)), True)
        return list(found)

    def reserve(self, url: str) -> Path:
        """A store may not replace a file in one step, so nothing there is overwritten."""
        system, remote = self._open(url)
        if system.exists(remote):
            raise EpitopeError(f"{url}: it exists; give a new name for an output on a remote file system")
        self._outputs[local := self._stand_in(remote)] = url
        return local

    def send(self) -> None:
        for local, url in self._outputs.items():
            system, remote = self._open(url)
            partial = self._path(remote.getParent(), f".{remote.getName()}.{local.parent.name}.partial")
            system.copyFromLocalFile(False, False, self._path(str(local)), partial)
            if not system.rename(partial, remote):
                raise EpitopeError(f"{url}: it could not be put in place; it is at {partial.toString()}")


def taking_urls(*outputs: str) -> Callable[[Command], Command]:
    """Lets a command's `inputs`, and the arguments that are named, be URLs."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def staged(*arguments: Any, **options: Any) -> Any:
            call = inspect.signature(command).bind(*arguments, **options)
            given = call.arguments
            inputs = [given["inputs"]] if isinstance(given["inputs"], str | Path) else given["inputs"]
            remote = [
                (own, name) for own in (given, given.get("options", {})) for name in outputs if is_url(own.get(name))
            ]
            if not remote and not any(map(is_url, inputs)):
                return command(*arguments, **options)
            with connected(given["master"]) as cluster:
                transfers = _Transfers(cluster)
                for own, name in remote:
                    own[name] = transfers.reserve(own[name])
                given["inputs"] = [
                    path for each in inputs for path in (transfers.fetch(str(each)) if is_url(each) else [each])
                ]
                try:
                    result = command(*call.args, **call.kwargs)
                except EpitopeError as error:
                    message = str(error)
                    for local, url in transfers.urls.items():
                        message = message.replace(local, url)
                    raise EpitopeError(message) from None
                transfers.send()
                return result

        return cast(Command, staged)

    return decorate
