"""The mathematics of BACKWASH and MOUTHWASH, on arrays."""
