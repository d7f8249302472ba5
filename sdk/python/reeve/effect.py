"""What an update handler asks the host to do, and what comes of it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import TypeAlias

from .snapshot import Json


@dataclass(kw_only=True)
class Effect:
    """It runs at least once, and may arrive late. The host fills in `{{reeve.NAME}}` placeholders."""

    timeout: timedelta | None = None

    def request(self) -> tuple[str, Json]:
        """Its kind and details, as the host reads them."""
        details = {key: value for key, value in vars(self).items() if key != "timeout" and value is not None}
        return type(self).__name__.lower(), details


@dataclass
class Exec(Effect):
    """Runs a program on the leader, without a shell. It needs the operator's grant."""

    command: Sequence[str]
    _: KW_ONLY
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: str = ""


@dataclass
class Http(Effect):
    """Sends a request: `POST` if it has a body, else `GET`. It needs the operator's grant."""

    url: str
    _: KW_ONLY
    method: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str | None = None
    json: Json = None


@dataclass
class Label(Effect):
    """Changes the machine's labels, and its node's if it has one."""

    set: Mapping[str, str] = field(default_factory=dict)
    _: KW_ONLY
    remove: Sequence[str] = ()


@dataclass
class Cordon(Effect):
    """Closes the machine's node to new tasks, and ends once assignments have settled."""


@dataclass
class Drain(Effect):
    """Moves all tasks off the machine's node, and ends once they have stopped."""


@dataclass
class OtherEffect(Effect):
    """An effect that is newer than this SDK."""

    kind: str
    details: Json

    def request(self) -> tuple[str, Json]:
        return self.kind, self.details


@dataclass
class ExecOutput:
    """The program ran, whatever its exit code."""

    exit_code: int = 0
    stdout: str = ""
    stderr: str = ""


@dataclass
class HttpOutput:
    """The server replied, whatever the status. Header names are in lower case."""

    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: str = ""

    def json(self) -> Json:
        """The body as JSON. Raises `ValueError` if it is not."""
        return json.loads(self.body)


@dataclass
class Output:
    """An effect other than `exec` and `http` has ended well."""

    kind: str
    details: Json = None


@dataclass
class EffectError:
    """There is no output: the effect timed out, could not run, or followed one that failed."""

    kind: str
    message: str


EffectResult: TypeAlias = ExecOutput | HttpOutput | Output | EffectError
