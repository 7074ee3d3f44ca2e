"""Grid Engine itself: its commands, and what they print."""
