"""What the commands `run`, `report`, `init`, `simulate`, `plugins` and `schema` do."""
