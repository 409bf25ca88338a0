"""What an argument is, and where its memory lies."""
