"""`POST /predict/JOB` and `POST /match/JOB`: one record or a list of them, answered by a job of this worker."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from aiohttp import web

from ...core.errors import DriftmillError

if TYPE_CHECKING:
    from ..runtime.runner import Runner

MAX_BODY_BYTES = 8 << 20
MAX_RECORDS = 50_000

_decode = msgspec.json.Decoder(dict[str, Any] | list[dict[str, Any]]).decode
_encode = msgspec.json.Encoder().encode


class Responder(Protocol):
    def can_answer(self) -> bool: ...

    async def answer(self, records: list[dict[str, Any]], options: Mapping[str, str]) -> list[Any]: ...


class RefusalError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


async def _read(request: web.Request) -> dict[str, Any] | list[dict[str, Any]]:
    body = bytearray()
    while chunk := await request.content.readany():  # Counted as it comes, since a length may be absent or false.
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise RefusalError(413, f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB")
    try:
        records: dict[str, Any] | list[dict[str, Any]] = _decode(body)
    except (ValueError, RecursionError) as error:
        raise RefusalError(400, f"the body must be a JSON object or a list of them: {error}") from error
    if isinstance(records, list) and len(records) > MAX_RECORDS:
        raise RefusalError(413, f"the list is over the limit of {MAX_RECORDS:,} records")
    return records


class AnswerRoutes:
    def __init__(self, jobs: Mapping[str, "Runner"], guarded: bool) -> None:
        self._jobs, self._guarded = jobs, guarded
        self._stand_ins: dict[str, Responder] = {}

    async def _for_model(self, name: str) -> Responder:
        """A learn job's model needs no owner to answer, so a standby does too."""
        from ..jobs.classify import ModelResponder

        if name not in self._stand_ins:
            self._stand_ins[name] = await ModelResponder.start(self._jobs[name].store, name)
        if not self._stand_ins[name].can_answer():
            raise RefusalError(503, f"job {name!r} has published no model yet")
        return self._stand_ins[name]

    async def _responder(self, route: str, name: str) -> Responder:
        if route == "match" and not self._guarded:  # It tells whether a person is in the index.
            raise RefusalError(403, "/match is off until web.token is set")
        runner = self._jobs.get(name)
        if route == "predict" and (not runner or runner.job.kind == "learn"):
            serving = (each for each in self._jobs.values() if getattr(each.job.settings, "model", None) == name)
            if not (classify := next(serving, None)) and runner:
                return await self._for_model(name)
            runner = classify
        if not runner or runner.job.job_class.route != route:
            raise RefusalError(404, f"this worker runs no job {name!r} that answers /{route}")
        if runner.instance is None:
            raise RefusalError(503, f"job {name!r} cannot answer here, where its role is {runner.role}")
        if not runner.instance.can_answer():
            raise RefusalError(503, runner.view()["problem"] or f"job {name!r} cannot answer yet")
        return runner.instance

    async def handle(self, request: web.Request) -> web.Response:
        try:
            responder = await self._responder(request.match_info["route"], request.match_info["job"])
            records = await _read(request)
            reply: Any
            if isinstance(records, list):
                status, reply = 200, await responder.answer(records, request.query) if records else []
            else:
                (reply,) = await responder.answer([records], request.query)
                status = 422 if isinstance(reply, dict) and "error" in reply else 200
        except (RefusalError, DriftmillError) as error:
            status, reply = getattr(error, "status", 422), {"error": str(error)}
        return web.Response(body=_encode(reply), status=status, content_type="application/json")
