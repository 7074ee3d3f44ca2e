"""Services that fail over, names that follow them, and jobs that resume."""
