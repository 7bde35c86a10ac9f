"""A run for people to read: in the terminal, as a page, and as tables and figures."""
