"""The models that a sceptic asks for: a linear one and gradient-boosted trees."""

from dataclasses import dataclass

import numpy as np

from bfx.engine.forecast.models.model import Noisy, Prediction, Predictor, RowWise
from bfx.engine.forecast.models.remoteness import REFERENCE_ROWS, Remoteness
from bfx.engine.forecast.samples import Samples
from bfx.errors import BfxError
from bfx.kernels import Array
from bfx.parameters import parameter

_CHUNK = 16_384
_ROWS_PER_INPUT = 100


@dataclass(frozen=True)
class Ridge(Noisy):
    """Bayesian linear regression. The epistemic part is the posterior deviation of the mean."""

    penalty: float = parameter(0.05, "Prior precision of the slopes, per training row", above=0)
    rows: int = parameter(300_000, "Most training rows, evenly spread over the window", least=100)

    def fit(self, samples: Samples) -> Predictor:
        samples = samples.spread(self.rows)
        gram, moment = np.zeros((samples.width, samples.width)), np.zeros(samples.width)
        for start in range(0, len(samples), _CHUNK):
            chunk = samples.select(slice(start, start + _CHUNK))
            gram += chunk.x.T @ chunk.x
            moment += chunk.x.T @ chunk.y
        # A small window gets a larger one's prior: few rows are no reason to expect larger slopes.
        precision = self.penalty * max(len(samples), _ROWS_PER_INPUT * samples.width * samples.maturity)
        inverse = np.linalg.inv(gram + precision * np.eye(samples.width))
        slopes = (inverse @ moment).astype(np.float32)
        # Overlapping labels repeat one another, so the rows count for that many times fewer.
        root = np.linalg.cholesky(samples.maturity * inverse).astype(np.float32)
        return RowWise(lambda x: Prediction(x @ slopes, np.linalg.norm(x @ root, axis=1)))


@dataclass(frozen=True)
class LightGbm(Noisy):
    """Gradient-boosted trees. They have no epistemic part of their own, so it is the inputs' remoteness."""

    trees: int = parameter(70, "Boosting rounds", least=1, most=100_000)
    leaves: int = parameter(31, "Leaves per tree", least=2, most=4096)
    learning_rate: float = parameter(0.085, "Shrinkage of each tree", above=0)
    rows: int = parameter(150_000, "Most training rows, evenly spread over the window", least=100)

    def fit(self, samples: Samples) -> Predictor:
        try:
            import lightgbm
        except ImportError:
            raise BfxError("The lightgbm model needs an optional package: pip install lightgbm") from None

        training = samples.spread(self.rows)
        settings = {
            "learning_rate": self.learning_rate,
            "num_leaves": self.leaves,
            "min_data_in_leaf": max(len(training) // 300, 20),
            "feature_fraction": 0.3,
            "bagging_fraction": 0.5,
            "bagging_freq": 1,
            "max_bin": 31,
            "bin_construct_sample_cnt": 20_000,
            "seed": samples.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        }
        booster = lightgbm.train(settings, lightgbm.Dataset(training.x, training.y), self.trees)
        remoteness = Remoteness.fit(samples.spread(REFERENCE_ROWS).x)
        typical = samples.width * samples.maturity / len(training)

        def predict(x: Array) -> Prediction:
            mean = np.asarray(booster.predict(x, num_threads=1))
            return Prediction(mean, np.sqrt(typical * remoteness.of(x)))

        return RowWise(predict)
