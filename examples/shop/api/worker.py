"""Moves orders from Redis's queue into the database."""

from stores import redis, sql

while True:
    _, item = redis("BRPOP", "orders", "0")
    sql("INSERT INTO orders (item) VALUES (:'item')", item=item)
    print("stored an order of", item)
