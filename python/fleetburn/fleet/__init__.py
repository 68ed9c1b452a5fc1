"""Holds the controller's logic, free of Ansible. The collection's plugins are adapters to it."""
