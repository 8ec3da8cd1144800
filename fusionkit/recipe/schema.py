"""The keys of a recipe, once every search space in it has been replaced by one value."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from fusionkit.plugin.wiring import FEATURES

VERBS = {
    "transform": "transform",
    "select": "selector",
    "encode": "encoder",
    "fuse": "fusion",
    "head": "head",
    "fit": "estimator",
}
NAME = r"\w[\w+-]*"
MODALITIES = "modalities"
INPUTS = "inputs"
KEYWORDS = (MODALITIES, INPUTS)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _by_port(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    if not isinstance(value, str | list):
        raise ValueError(f"should be a name or a list of names, not {value!r}")
    return {FEATURES: value}


Names = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Train(Keys):
    """How a network is trained, with Adam."""

    epochs: int = Field(100, ge=1, le=1_000_000)
    learning_rate: float = Field(6e-4, gt=0)
    l1: float = Field(0.0, ge=0, description="Times the parameters' L1 norm, added to the loss summed over patients")
    l2: float = Field(0.0, ge=0, description="Times half the parameters' squared norm, added likewise")
    anchored: bool = Field(False, description="`l2` pulls parameters towards their starting values, not towards zero")
    batch_size: int | None = Field(None, ge=1, description="All training patients by default")
    patience: int | None = Field(None, ge=1, description="Stop after this many epochs with no better held-out loss")
    validation: float = Field(0.2, gt=0, le=0.5, description="Share of training patients held out for `patience`")
    modality_dropout: float = Field(0.0, ge=0, lt=1, description="Chance that a step hides one input of one patient")
    ensemble: int = Field(1, ge=1, le=1000, description="Train this many networks and average their predictions")
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="Of training only; auto is bfloat16 on a processor with instructions for it"
    )


class Evaluate(Keys):
    """How patients are split."""

    folds: int | None = Field(None, ge=2, description="5 unless `holdout` is given")
    holdout: float | None = Field(None, gt=0, lt=1, description="Share of patients in each random test set")
    repeats: int = Field(1, ge=1, le=1000)
    inner_folds: int = Field(5, ge=2, le=100, description="For the search, and for cross-fitted risks")
    fit_steps: Literal["per_inner_fold", "per_split"] = Field(
        "per_inner_fold", description="How often transforms and selectors are fitted during the search"
    )
    calibrate: bool = Field(False, description="Fit survival curves to inner-fold risks even without a search")
    horizon: float | None = Field(None, gt=0, description="The time at which curves are judged; chosen if not given")

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        if self.folds and self.holdout:
            raise ValueError("give `folds` or `holdout`, not both")
        return self


class Search(Keys):
    """How the recipe's search spaces are explored, separately in each split."""

    method: Literal["grid", "random", "optuna"] | None = Field(None, description="grid if all are choices, else random")
    trials: int = Field(20, ge=1, le=10_000, description="Candidates for random and optuna")


class Node(Keys):
    """One box of the graph: a verb with its operator, or a nested `graph`."""

    transform: str | None = None
    select: str | None = None
    encode: str | None = None
    fuse: str | None = None
    head: str | None = None
    fit: str | None = None
    graph: dict[str, Any] | None = Field(None, min_length=1)
    inputs: Annotated[dict[str, Names], BeforeValidator(_by_port)] | None = None
    options: dict[str, Any] = Field({}, alias="with")
    only: Names | None = Field(None, description="Act on modalities of these kinds, and pass the rest through")
    skip: Names | None = Field(None, description="Pass modalities of these kinds through")
    each: bool = Field(False, description="One head, estimator or graph for each input, in place of one for all")
    target: str | None = Field(None, description="What a head predicts; survival by default")
    weight: float | None = Field(None, gt=0, description="Of a head's loss; 1 by default")
    train: Train | None = Field(None, description="Makes a nested graph a network of its own")
    output: str | None = Field(None, description="The node that a nested graph gives; its last by default")

    @property
    def verbs(self) -> list[str]:
        return [verb for verb in (*VERBS, "graph") if getattr(self, verb) is not None]

    @model_validator(mode="after")
    def _keys_suit_verb(self) -> Self:
        if len(self.verbs) != 1:
            raise ValueError(f"needs exactly one of {', '.join(VERBS)} and graph; it has {len(self.verbs)}")
        verb = self.verbs[0]
        if self.inputs is None and (verb != "graph" or self.each):
            raise ValueError("'inputs' is required")
        suits: dict[str, tuple[str, ...]] = dict.fromkeys(("only", "skip"), ("transform", "select", "encode"))
        suits |= {"each": ("head", "fit", "graph"), "options": tuple(VERBS)}
        suits |= {"target": ("head",), "weight": ("head",), "train": ("graph",), "output": ("graph",)}
        for key, verbs in suits.items():
            if getattr(self, key) and verb not in verbs:
                raise ValueError(
                    f"`{'with' if key == 'options' else key}` goes with {', '.join(verbs)}, not with {verb}"
                )
        return self


class Settings(Keys):
    """A whole recipe. Its nodes are checked one by one, so that all their mistakes are found."""

    description: str = ""
    extends: str | None = None
    plugins: list[str] = []
    data: Any = None
    model: dict[str, Any] = Field(min_length=1)
    output: str | None = None
    train: Train = Field(default_factory=lambda: Train.model_validate({}))
    evaluate: Evaluate = Field(default_factory=lambda: Evaluate.model_validate({}))
    search: Search = Field(default_factory=lambda: Search.model_validate({}))

    @field_validator("train", "evaluate", "search", mode="before")
    @classmethod
    def _null_means_defaults(cls, value: Any) -> Any:
        return {} if value is None else value
