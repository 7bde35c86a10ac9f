"""The mathematics of BACKWASH, MOUTHWASH, the moderated t test and log counts per million, on arrays."""
