"""A spec: its YAML, its keys, and the installed plugins that its entries name."""
