"""What every other package needs: errors, column names, wording, and a file's bytes and text."""
