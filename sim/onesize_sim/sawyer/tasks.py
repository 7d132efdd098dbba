"""The nine tasks and their sub-tasks. This module needs no extra."""

TIERS = {
    1: ("reach", "push", "pick-place"),
    2: ("reach-wall", "push-wall", "bin-picking"),
    3: ("faucet-open", "door-open", "button-press"),
}
TASKS = tuple(task for tasks in TIERS.values() for task in tasks)
TIER_OF = {task: tier for tier, tasks in TIERS.items() for task in tasks}
# A sub-task's number seeds the places of its object and goal.
SUB_TASKS = range(20)
META_SUB_TASKS = range(20, 70)
EPISODE_STEPS, FEATURES, ACTIONS = 500, 39, 4
ORIENTATION = (*range(7, 11), *range(25, 29))  # the features of the object's quaternion, now and a step ago
