"""From a published model and texts to scores, labels and explanations."""
