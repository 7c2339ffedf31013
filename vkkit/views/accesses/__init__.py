"""The explorer of a sanitizer's report."""
