"""Agents in which a frozen generalist, the right hemisphere, acts while a specialist, the left, learns."""
