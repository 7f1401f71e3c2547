"""The store on a PostgreSQL server. It needs the `postgres` extra."""
