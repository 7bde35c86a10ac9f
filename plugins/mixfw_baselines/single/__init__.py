"""The method `single`: one regression for each feature."""
