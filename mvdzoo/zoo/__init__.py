"""What only builds the zoo."""
