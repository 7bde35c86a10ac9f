"""From a plan to a tree of results: fits, selection, pooling, validation and comparison, and where they run."""
