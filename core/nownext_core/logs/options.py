"""How to read a file. Whatever is left as None is worked out from the file itself."""

from pydantic import BaseModel, ConfigDict, Field


class _Flags(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def as_flags(self) -> dict[str, str]:
        return {"--" + name.replace("_", "-"): str(value) for name, value in self if value is not None}


class LogOptions(_Flags):
    """The flags for reading a log. Runs and bundles record all of them."""

    user_col: str | None = None
    item_col: str | None = None
    time_col: str | None = None
    type_col: str | None = None
    # For these four, the empty text means that no column has the role.
    value_col: str | None = None
    timezone_col: str | None = None
    event_id_col: str | None = None
    returns_col: str | None = None
    time_format: str | None = None
    timezone: str | None = None
    delimiter: str | None = None
    charset: str | None = None
    skip_rows: int | None = Field(default=None, ge=0)

    def overridden_by(self, other: "LogOptions") -> "LogOptions":
        return self.model_copy(update={name: value for name, value in other if value is not None})


class ItemOptions(_Flags):
    """The flags for reading an item file."""

    items_id_col: str | None = None
    items_title_col: str | None = None
    items_categories_col: str | None = None
    items_available_col: str | None = None
    items_delimiter: str | None = None
    items_charset: str | None = None

    def or_charset(self, charset: str | None) -> "ItemOptions":
        return self.model_copy(update={"items_charset": self.items_charset or charset})
