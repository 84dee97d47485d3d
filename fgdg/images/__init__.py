"""Finding and reading images, the views that a model is shown, and the task."""
