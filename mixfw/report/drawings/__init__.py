"""The figures that the core draws itself, whatever the methods."""
