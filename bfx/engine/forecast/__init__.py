"""From factors to forecasts: timing, windows, models, the cache and calibration."""
