"""CPU time of a backtest and of a tear sheet on one core, with 300 factors and with 3,000.

python -m benchmarks.many_factors
"""

import time
from functools import partial

import numpy as np

import bfx

panel, random = bfx.synthetic_market(100, 700, 1).panel, np.random.default_rng(0)
columns = [(f"x{k}", random.standard_normal(panel.shape, np.float32)) for k in range(3000)]
for name, run in (("Backtest", partial(bfx.backtest, train=400, refit=150)), ("Tear sheet", bfx.factor)):
    seconds = []
    for count in (30, 300, 3000):  # The first compiles.
        start = time.process_time()
        run(panel.with_columns(**dict(columns[:count])), factors="x*", jobs=1, cache=False)
        seconds.append(time.process_time() - start)
    print(f"{name}: {seconds[1]:.1f} s and {seconds[2]:.1f} s, {seconds[2] / seconds[1]:.1f}x")
