"""Plays the same random edits, Pod failures and deletions here and on Kubernetes, and compares where both settle.

SEQUENCES=200 plays seeds 0 to 199, and SEQUENCES=17,42, only those.
"""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from conftest import eventually
from control_plane import ApiError, ControlPlane
from moves import Game
from reference import reference_cluster
from settled import picture

CHOSEN = os.environ.get("SEQUENCES", "12")
SEEDS = [int(seed) for seed in CHOSEN.split(",") if seed] if "," in CHOSEN else range(int(CHOSEN))
MOVES = 10
AT_ONCE = 20
# Both have settled when they agree and neither has changed for so many seconds.
QUIET = 2.0
PATIENCE = 60


class Disagreement(Exception):
    pass


def wake(reference, game, objects):
    """Kubernetes misses some changes until it next looks at everything.

    A budget misses its workload's size, a Service a Pod that gives way to a namesake, and a Deployment that recreates
    the end of its last running Pod if a failed one is left.
    """
    mark = {"metadata": {"labels": {"woken": str(time.time())}}}
    for kind in {it["kind"] for it in objects} & {"PodDisruptionBudget", "Service", "Deployment"}:
        with suppress(ApiError):
            reference.resource(kind, game.namespace).patch("web", mark)


def settle(sides, game, timer):
    """Each side's objects, once they are alike."""
    began = time.monotonic()
    time.sleep(timer)
    while True:
        time.sleep(0.25)
        objects = [side.objects(game.namespace) for side in sides]
        ours, theirs = (picture(it, game.kind) for it in objects)
        last_change = max(began + timer, *(side.changed_at[game.namespace] for side in sides))
        if ours == theirs and time.monotonic() > last_change + QUIET:
            return objects
        if time.monotonic() > last_change + QUIET:
            wake(sides[1], game, objects[1])
        if time.monotonic() > began + PATIENCE:
            parts = {"both": ours & theirs, "only here": ours - theirs, "only there": theirs - ours}
            lines = (
                f"{where}: {count} {line}" for where, part in parts.items() for line, count in sorted(part.items())
            )
            raise Disagreement("\n    ".join(lines))


def play(sides, seed, namespace):
    """The story of a disagreement, or None."""
    game = Game(random.Random(seed), namespace)
    first = game.first_objects()
    story = [f"seed {seed}", *(f"create {it['kind']} {it['spec']}" for it in first)]
    for side in sides:
        side.cluster.resource("v1", "namespaces").create({"metadata": {"name": game.namespace}})
        eventually(lambda side=side: side.objects(game.namespace))
        for item in first:
            side.resource(item["kind"], game.namespace).create(item)
    try:
        objects = settle(sides, game, 0)
        for _ in range(MOVES):
            (description, move), timer = game.next_move(objects[0])
            story.append(description)
            for side, own in zip(sides, objects, strict=True):
                move(side, own)
            objects = settle(sides, game, timer)
    except Disagreement as difference:
        return "\n  ".join([*story, f"  {difference}"])
    return None


def disagreement(sides, seed):
    """Kubernetes' controllers race each other, and now and then settle elsewhere. So a difference must come twice."""
    story = play(sides, seed, f"seed-{seed}")
    if story:
        print(f"played again: {story}\n")
    return story and play(sides, seed, f"seed-{seed}-again")


def test_both_settle_in_the_same_place_after_each_move(project, tmp_path):
    project.start("--runtime", "none")
    with (
        reference_cluster(tmp_path / "cluster") as cluster,
        closing(ControlPlane(project.kubeconfig)) as ours,
        closing(ControlPlane(cluster.kubeconfig)) as theirs,
        ThreadPoolExecutor(AT_ONCE) as pool,
    ):
        stories = [story for story in pool.map(lambda seed: disagreement([ours, theirs], seed), SEEDS) if story]
    print(*stories, sep="\n\n")
    assert not stories, f"{len(stories)} of {len(SEEDS)} seeds disagree"
