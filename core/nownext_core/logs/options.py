"""How to read a file. Whatever is left as None is worked out from the file itself."""

from pydantic import BaseModel, ConfigDict, Field


class LogOptions(BaseModel):
    """The flags for reading a log."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    user_col: str | None = None
    item_col: str | None = None
    time_col: str | None = None
    type_col: str | None = None
    # No model reads these two, so runs and bundles do not record them, and the first release can still open those.
    value_col: str | None = Field(default=None, exclude=True)
    timezone_col: str | None = Field(default=None, exclude=True)
    time_format: str | None = None
    timezone: str | None = None
    delimiter: str | None = None
    charset: str | None = None
    skip_rows: int | None = Field(default=None, ge=0)

    def overridden_by(self, other: "LogOptions") -> "LogOptions":
        return self.model_copy(update={name: value for name, value in other if value is not None})
