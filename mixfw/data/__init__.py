"""From files to a `Problem`: `readers` give tables, `assembly` makes one of them, and `prepare` picks its rows."""
