"""The sgetools command: one thin module per command group."""
