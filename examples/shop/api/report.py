"""The nightly task."""

from stores import sql

print("orders so far:", sql("SELECT count(*) FROM orders"))
