"""The stages that every command shares: load, forecast, trade, evaluate. Each gives a frozen hand-off."""
