"""The learning circuit's constants and errors."""
