"""Which sequence of actions: the model, mining a log, and the searches."""
