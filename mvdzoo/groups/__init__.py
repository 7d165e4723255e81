"""Groups as users meet them: named, hinted, described, and with a confidence."""
