from collections.abc import Mapping

import numpy as np
from pydantic import Field, PositiveFloat

from fusionkit import Block, Estimator, State, Training
from fusionkit.survival import PartialLikelihood, fit_cox
from fusionkit_builtins.solvers.gaussian_prior import GaussianPriorCox

# A patient's row is scaled to unit length as if it had this many more features of average size.
_LENGTH_PRIOR = 20
_WAVES = 256
_CLINIC_RIDGE = 0.25
_GUIDE_RIDGE = 2.0


class MultipleKernelCox(Estimator):
    """Cox's model with a Gaussian prior that gives every modality its own share of the risk's variance.

    A modality's kernel is the cosine of two patients' centred rows, so a wide modality cannot drown a narrow one; scale
    the features first. A `protected` input, the clinical columns by default, gets a variance for each feature, and a
    Gaussian kernel (by random Fourier features) for curves and interactions. The other inputs get more variance along
    the one direction that predicts the protected inputs' risk: every patient has a stage to learn from, but few have an
    event. Each variance is then adapted to the training patients by marginal likelihood, under a prior. An absent
    modality adds nothing to a patient's risk. No feature is selected, and the model holds no patient's row.
    """

    name = "multiple_kernel"

    class Options(Estimator.Options):
        variance: float = Field(
            0.17, gt=0, le=100, description="Of the log risk that one modality is expected to explain"
        )
        variances: dict[str, PositiveFloat] = Field({}, description="In place of `variance`, by kind of modality")
        protected: list[str] = Field(["clinical"], description="Kinds whose few features each count by themselves")
        feature_variance: float = Field(0.05, gt=0, le=100, description="For each feature of a protected input")
        curved_variance: float = Field(0.15, ge=0, le=100, description="For a protected input's Gaussian kernel")
        guided: bool = Field(True, description="Favour the direction that predicts the protected inputs' risk")
        frailty: float = Field(0.5, ge=0.001, le=100, description="Variance of the log risk that nothing explains")
        spread: float = Field(0.6, ge=0, description="SD of the prior on each log variance; 0 keeps them as given")
        rank: int = Field(1000, ge=1, description="With over twice this many patients, kernels take this low rank")

    options: Options

    def fit(self, blocks: Mapping[str, Block], training: Training) -> State:
        random = np.random.default_rng(training.seed)
        maps = {name: self._fit_map(block, random) for name, block in blocks.items()}
        tables = [_features(block, maps[name]) for name, block in blocks.items()]
        likelihood, options = PartialLikelihood(training.time, training.event), self.options
        model = GaussianPriorCox(tables, likelihood, options.frailty, options.rank, training.seed)
        protected = [
            table[:, : -2 * _WAVES] for name, table in zip(maps, tables, strict=True) if _is_curved(maps[name])
        ]
        others = [index for index, name in enumerate(maps) if not _is_curved(maps[name])]
        guide = predicted = np.zeros(len(training))
        if options.guided and protected and others:
            design = np.hstack(protected)
            guide, predicted = model.regress(
                others, design @ fit_cox(design, likelihood, _CLINIC_RIDGE)[0], _GUIDE_RIDGE
            )
            model.add(predicted[:, None].astype(np.float32))
        model.fit(options.spread)
        guide, variances = guide * model.weights[-1] * (model.residuals @ predicted), {}
        for index, (name, table, weight) in enumerate(zip(blocks, tables, model.weights, strict=False)):
            by_patient = weight * model.residuals + guide * (index in others)
            maps[name]["coefficients"] = by_patient.astype(np.float32) @ table
            variances[name] = round(weight * float(np.vdot(table, table)) / max(blocks[name].present.sum(), 1), 4)
        training.note(variances=variances)
        return {"maps": maps, "held_out_risk": model.leave_one_out()}

    def predict(self, blocks: Mapping[str, Block], state: State) -> np.ndarray:
        maps = state["maps"]
        parts = (_features(block, maps[name]) @ maps[name]["coefficients"] for name, block in blocks.items())
        return np.sum(list(parts), axis=0)

    def _fit_map(self, block: Block, random: np.random.Generator) -> State:
        options, values = self.options, block.only_present().values
        mean = values.sum(0, dtype=float).astype(np.float32) / max(len(values), 1)
        centred = values - mean
        length = float(np.sqrt(np.vdot(centred, centred) / max(len(values), 1)))
        fitted = {"mean": mean, "factor": 1 / length if length > 1e-6 else 0.0}
        if block.kind.casefold() not in map(str.casefold, options.protected):
            by_kind = {kind.casefold(): variance for kind, variance in options.variances.items()}
            return fitted | {"variance": by_kind.get(block.kind.casefold(), options.variance)}
        frequencies = random.standard_normal((block.width, _WAVES), np.float32)
        waves = _waves(centred * np.float32(fitted["factor"]), frequencies)
        wave_mean = waves.sum(0) / max(len(values), 1)
        wave_length = float(np.sqrt(((waves - wave_mean) ** 2).sum() / max(len(values), 1)))
        wave_factor = options.curved_variance**0.5 / wave_length if wave_length > 1e-3 else 0.0
        curved = {"frequencies": frequencies, "wave_mean": wave_mean, "wave_factor": wave_factor}
        return fitted | curved | {"variance": options.feature_variance * block.width}


def _is_curved(fitted: State) -> bool:
    return "frequencies" in fitted


def _features(block: Block, fitted: State) -> np.ndarray:
    """Rows whose inner products are the input's kernel."""
    rows, scale = block.values - fitted["mean"], np.full(len(block), fitted["factor"] * fitted["variance"] ** 0.5)
    if not _is_curved(fitted):
        squares = np.einsum("pf,pf->p", rows, rows) * fitted["factor"] ** 2
        scale /= np.sqrt((block.width * squares + _LENGTH_PRIOR) / (block.width + _LENGTH_PRIOR))
        rows *= (scale * block.present).astype(np.float32)[:, None]
        return rows
    waves = (_waves(rows * fitted["factor"], fitted["frequencies"]) - fitted["wave_mean"]) * fitted["wave_factor"]
    return np.hstack([rows * scale[:, None], waves], dtype=np.float32) * block.present[:, None]


def _waves(rows: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Their inner products are proportional to exp(-|x - y|^2 / 2), up to sampling error."""
    phases = rows @ frequencies
    return np.hstack([np.cos(phases), np.sin(phases)])
