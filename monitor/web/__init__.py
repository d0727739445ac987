"""The dashboard and its API. Everything here only reads the database."""
