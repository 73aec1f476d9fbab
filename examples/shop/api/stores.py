"""PostgreSQL and Redis, through their own command lines, so that the example needs no Python package."""

import os
import subprocess


def sql(statements: str, **variables: str) -> str:
    """Runs them in one transaction. `:'name'` in them is a variable, safely quoted."""
    given = [f"--set={name}={value}" for name, value in variables.items()]
    command = ["psql", "-XqAt1", "--set=ON_ERROR_STOP=1", *given, "-f-", os.environ["DATABASE_URL"]]
    return subprocess.check_output(command, input=statements, text=True).strip()


def redis(*words: str) -> list[str]:
    return subprocess.check_output(["redis-cli", "-e", "-u", os.environ["REDIS_URL"], *words], text=True).split()
