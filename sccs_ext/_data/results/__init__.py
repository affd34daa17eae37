"""What is stored: writing it, reading it, and the table of metrics."""
