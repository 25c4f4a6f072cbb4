"""Outcome and process reward models (ORM, PRM): their data, labels, trainer and scorer."""
