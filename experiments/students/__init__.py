"""Compares the students with their teacher, fastText and Model2Vec, in F1 and in speed."""
