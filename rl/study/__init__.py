"""From a recipe to finished run folders: the plan, its checks, running and resuming."""
