"""A model at a site: assessing it, adapting it and predicting with it."""
