"""Linear SVMs on TF-IDF, and their blend with a network."""
