"""How to read a file. Whatever is left as None is worked out from the file itself."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict, Field, create_model

from nownext_core.data.fields import OPTIONAL_FIELDS, OptionalField


class _Flags(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def as_flags(self) -> dict[str, str]:
        return {"--" + name.replace("_", "-"): str(value) for name, value in self if value is not None}


class _MainColumns(_Flags):
    user_col: str | None = None
    item_col: str | None = None
    time_col: str | None = None
    type_col: str | None = None


if TYPE_CHECKING:

    class _Columns(_MainColumns): ...

else:
    _Columns = create_model(
        "_Columns", __base__=_MainColumns, **{field.option: (str | None, None) for field in OPTIONAL_FIELDS}
    )


class LogOptions(_Columns):
    """The flags for reading a log. Runs and bundles record all of them.

    Each optional field of an event has one, such as `value_col`. For those and for `returns_col`, the empty text
    means that no column has the role.
    """

    returns_col: str | None = None
    guest_id: str | None = None  # The empty text means that there is none.
    time_format: str | None = None
    timezone: str | None = None
    delimiter: str | None = None
    charset: str | None = None
    skip_rows: int | None = Field(default=None, ge=0)

    def column_of(self, field: OptionalField) -> str | None:
        column: str | None = getattr(self, field.option)
        return column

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
