"""The methods that a mixture analysis is held against."""
