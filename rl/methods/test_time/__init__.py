"""Test-time compute: votes, searches, revisions and budget forcing."""
