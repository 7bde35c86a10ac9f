"""From the files that a spec names to one table: stacked, joined, recoded, extended and filtered."""
