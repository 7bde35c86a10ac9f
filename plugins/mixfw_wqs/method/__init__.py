"""The three methods as the core sees them: capabilities, checks on the data, and fits."""
