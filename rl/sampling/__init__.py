"""From a problem to a graded rollout: the engine, the backends and the harness."""
