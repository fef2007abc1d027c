"""One exchange with the service: build the request, decide on a retry, and read the reply. It sends nothing itself."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import httpx
from pydantic import BaseModel

from nownext.values import Fields, as_json
from nownext_core.api.replies import ErrorReply

Result = TypeVar("Result", covariant=True)
Reply = TypeVar("Reply", bound=BaseModel)
Outcome = httpx.Response | httpx.TransportError

_RETRIED = (429, 502, 503, 504)
_LONGEST_PAUSE = 5.0


class ServiceError(Exception):
    """The service refused, or did not answer. `status` is None where there was no answer."""

    def __init__(self, detail: str, status: int | None = None, code: str = "no_answer", field: str | None = None):
        super().__init__(detail if field is None or field in detail else f"{detail} ({field})")
        self.detail = detail
        self.status = status
        self.code = code
        self.field = field


@dataclass(frozen=True)
class Call(Generic[Result]):
    """One request to the service, and how to read its reply. Every call is safe to send twice."""

    method: str
    path: str
    read: Callable[[httpx.Response], Result]
    body: Fields | None = None
    query: Fields | None = None
    headers: Mapping[str, str] | None = None
    done_code: str | None = None  # The refusal which says that an earlier attempt has worked.
    on_failure: Callable[[], None] = lambda: None

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        return http.build_request(
            self.method,
            self.path,
            params=self.query,
            content=None if self.body is None else as_json(self.body),
            headers={"Content-Type": "application/json", **(self.headers or {})},
        )

    def result(self, outcome: Outcome) -> Result:
        """Return what the last attempt gave, or raise ServiceError."""
        try:
            return self._read_or_raise(outcome)
        except ServiceError:
            self.on_failure()
            raise

    def _read_or_raise(self, outcome: Outcome) -> Result:
        if isinstance(outcome, httpx.UnsupportedProtocol):
            raise ServiceError("The client's URL must start with http:// or https://.") from outcome
        if isinstance(outcome, httpx.TransportError):
            raise ServiceError(f"The service did not answer ({type(outcome).__name__}).") from outcome
        status = outcome.status_code
        try:
            error = None if outcome.is_success else parse(ErrorReply, outcome)
            if error and error.code != self.done_code:
                raise ServiceError(error.detail, status, error.code, error.field)
            return self.read(outcome)
        except (ValueError, KeyError, TypeError):
            raise ServiceError(f"The reply, with status {status}, is not nownext's.", status, "bad_reply") from None


def parse(model: type[Reply], response: httpx.Response) -> Reply:
    """Read a reply. Fields that a newer server adds are ignored, also in parts that would refuse them in a request."""
    return model.model_validate(response.json(), extra="ignore")


def pause_before_retry(outcome: Outcome, attempt: int, retries: int) -> float | None:
    """Return the seconds to wait before the next attempt, or None if there is to be none."""
    if attempt >= retries or (isinstance(outcome, httpx.Response) and outcome.status_code not in _RETRIED):
        return None
    asked = outcome.headers.get("Retry-After", "") if isinstance(outcome, httpx.Response) else ""
    # The jitter keeps callers that failed together from coming back together.
    return min((float(asked) if asked.isdecimal() else 0) + random.uniform(0.05, 0.1) * 2**attempt, _LONGEST_PAUSE)
