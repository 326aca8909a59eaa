"""The built-in models, by name."""

from collections.abc import Mapping

from bfx.engine.forecast.models.baselines import LightGbm, Ridge
from bfx.engine.forecast.models.model import Model
from bfx.engine.forecast.models.neural_processes import Anp, Cnp, Fnp, Np
from bfx.engine.forecast.models.perceptrons import Ensemble, McDropout, Mlp

MODELS: Mapping[str, Model] = {
    "mc-dropout": McDropout(),
    "ensemble": Ensemble(),
    "cnp": Cnp(),
    "np": Np(),
    "anp": Anp(),
    "fnp": Fnp(),
    "mlp": Mlp(),
    "ridge": Ridge(),
    "lightgbm": LightGbm(),
}
