"""The layers that generate and complete views."""
