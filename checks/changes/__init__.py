"""How one install differs from another, as values; `wording` puts them into sentences."""
