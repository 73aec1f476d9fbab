"""Applies each file of migrations/ that the database has not had."""

from pathlib import Path

from stores import sql

sql("SET client_min_messages = warning; CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
applied = sql("SELECT name FROM migrations").splitlines()
for file in sorted(Path("migrations").glob("*.sql")):
    if file.name not in applied:
        sql(f"{file.read_text()}; INSERT INTO migrations VALUES (:'name')", name=file.name)
        print("applied", file.name)
