"""Small models that learn from another run's scores."""
