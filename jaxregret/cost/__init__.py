"""What engaging a customer will cost: features, regression and forecasts."""
