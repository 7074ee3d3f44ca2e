"""What every layer needs: errors, plans, value types, rendering and settings."""
