"""Which action to take: the model, exact regret, sampling and sensitivities."""
