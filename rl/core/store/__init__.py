"""The one owner of paths and file formats in a run folder."""
