"""Which rows a person should look at next, and the table in which they answer."""
