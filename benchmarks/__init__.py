"""Each module here with a `measure` function is one benchmark."""
