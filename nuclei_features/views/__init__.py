"""From the table to what an encoder looks at: tiles, windows and augmented views."""
