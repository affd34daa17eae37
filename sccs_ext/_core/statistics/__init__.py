"""Small statistical pieces that several subsystems share."""
