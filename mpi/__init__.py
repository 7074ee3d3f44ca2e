"""One parallel-environment profile per application."""
