"""The routes that the explorer page calls. The figures are useful to scripts too."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from actstore.service import views
from actstore.service.api import checked_matrix
from actstore.service.backend import computed
from actstore.service.parameters import Measured, OfModel, OfSet, Parameters

router = APIRouter(prefix="/api/explorer", tags=["Figures and the explorer's tables"])


class Figure(Parameters):
    format: Literal["png", "svg", "pdf"] = Field("png", description="The form of the figure.")


class Effect(OfSet):
    effect: str = Field(description="An effect's name.")
    metric: str = Field("euclidean", description="A measure that uses no metric goes with any.")


class Curves(Effect):
    model: list[str] = Field([], description="Repeat it to overlay models. With none, all are drawn.")


class Items(Effect, OfModel):
    layer: str = Field(description="A layer's name.")


class OfStudy(OfSet):
    model: str = Field(description="The study's model, as in the table finetune_studies.")
    pretrained: bool = Field(True, description="False for the study that learnt from scratch.")

    @property
    def key(self) -> tuple[str, str, bool]:
        return self.model, self.stimuli, self.pretrained


class Overlays(OfStudy):
    layer: str | None = Field(None, description="By default, the last convolutional stage.")
    start: int = Field(0, ge=0, le=10**9, description="The first validation image, from 0.")
    count: int = Field(16, ge=1, le=64, description="How many images, at most 64.")


class EffectFigure(Figure, Curves): ...


class MatrixFigure(Figure, Measured): ...


class StudyFigure(Figure, OfStudy): ...


@router.get("/effect-figure")
async def effect_figure(request: Request, given: Annotated[EffectFigure, Query()]) -> Response:
    """An effect against depth, as in the report."""
    chosen = given.effect, given.stimuli, given.model, given.metric, given.format
    return await computed(request, given.format, views.effect_figure, *chosen)


@router.get("/matrix-figure")
async def matrix_figure(request: Request, given: Annotated[MatrixFigure, Query()]) -> Response:
    """A layer's dissimilarity matrix, as in the report."""
    return await computed(
        request, given.format, views.matrix_figure, await checked_matrix(request, given), given.format
    )


@router.get("/study-figure")
async def study_figure(request: Request, given: Annotated[StudyFigure, Query()]) -> Response:
    """A fine-tuning study's learning curves and confusion matrix, as in the report."""
    return await computed(request, given.format, views.study_figure, given.key, given.format)


@router.get("/verdicts")
async def verdicts(request: Request) -> Response:
    """The table verdicts, with the brain's values."""
    return await computed(request, "json", views.rows, "verdict_table")


@router.get("/analysed")
async def analysed(request: Request) -> Response:
    """Each effect, set, model and metric that has results."""
    return await computed(request, "json", views.analysed)


@router.get("/curves")
async def curves(request: Request, given: Annotated[Curves, Query()]) -> Response:
    """The rows behind an effect's figure."""
    chosen = given.effect, given.stimuli, given.model or None, given.metric
    return await computed(request, "json", views.rows, "effect_curves", *chosen)


@router.get("/items")
async def items(request: Request, given: Annotated[Items, Query()]) -> Response:
    """An effect's items at one layer, from the highest value down."""
    chosen = given.model, given.stimuli, given.effect, given.layer, given.metric
    return await computed(request, "json", views.rows, "effect_items", *chosen)


@router.get("/studies")
async def studies(request: Request) -> Response:
    """Each fine-tuning study with its summary."""
    return await computed(request, "json", views.rows, "studies")


@router.get("/gradcam")
async def gradcam(request: Request, given: Annotated[Overlays, Query()]) -> Response:
    """A study's Grad-CAM `overlays` as PNG in base64, whether there are `more`, and the regions' `shares`."""
    return await computed(request, "json", views.gradcam, given.key, given.layer, given.start, given.count)
