"""Jinja2 templates of every script and file that sgetools writes."""
