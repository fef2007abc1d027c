"""A refusal that a caller is to see, with its HTTP status and its code."""

from starlette.exceptions import HTTPException


class ApiError(HTTPException):
    """A request that is refused. `detail` holds no user's id and no event."""

    def __init__(self, status: int, code: str, detail: str, field: str | None = None) -> None:
        super().__init__(status, detail)
        self.code, self.field = code, field
