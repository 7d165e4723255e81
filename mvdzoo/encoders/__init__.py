"""The layers that turn views into features and codes."""
