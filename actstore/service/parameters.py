"""The parameters of the API's requests. One that is misspelt is refused, not passed over."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Span = Annotated[str, Field(pattern=r"^\d{0,12}:\d{0,12}$")]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Format(Parameters):
    format: Literal["json", "csv", "arrow", "parquet"] = Field("json", description="The form of the answer.")


class Sql(Format):
    q: str = Field(description="One SELECT, DESCRIBE or SHOW statement.")


class OfModel(Parameters):
    model: str = Field(description="A model's name in the store.")


class OfSet(Parameters):
    stimuli: str = Field(description="A set's name in the store.")


class Picture(OfSet, OfModel):
    file: str = Field(description="An image's name within the set.")


class Images(OfSet, OfModel):
    layer: str = Field(description="A layer's name or label.")
    rows: Span = Field(":", description="START:STOP among the set's files, from 0 and without STOP.")
    file: list[str] = Field([], description="An image's name, in place of rows. Repeat it for several.")


class Slice(Images):
    channels: Span = Field(":", description="START:STOP along the layer's first axis: channels, tokens or units.")


class Measured(Images):
    metric: str = Field("euclidean", description="One of the catalogue's metrics.")


class Matrix(Measured):
    format: Literal["json", "csv", "npy"] = Field("json", description="The form of the answer.")
