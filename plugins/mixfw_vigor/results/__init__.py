"""A fit as labelled variables."""
